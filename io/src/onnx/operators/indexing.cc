// Operators that read or write by indices.
#include <algorithm>
#include <array>
#include <mutex>

#include "core/internal/graph_ops.h"
#include "core/internal/row_ops.h"
#include "core/internal/tensor_access.h"
#include "io/src/onnx/node.h"
#include "nestrnn/core/ops.h"

namespace nestrnn::internal::onnx {
namespace {

Kernel pick(Node& node) {
  return [given = node.integer("axis", 0)](Call& in) {
    const Tensor& x = in[0];
    const int axis = checked_axis(given, x.rank());
    Integers indices = integers_in(in[1]);
    for (int64_t& index : indices) index = checked_index(index, x.shape(axis));
    if (in[1].rank() == 0) return index_along(x, axis, indices[0]);
    return gather(x, Tensor::of<int64_t>(indices, in[1].shape()).to(x.device()), axis);
  };
}

std::optional<BinaryOp> reduction_of(Node& node) {
  const std::string_view name = node.choice("reduction", {"none", "add", "mul", "max", "min"});
  if (name == "none") return std::nullopt;
  if (name == "add" || name == "mul") return name == "add" ? BinaryOp::add : BinaryOp::multiply;
  return name == "max" ? BinaryOp::maximum : BinaryOp::minimum;
}

// In place where nothing else holds the data, so that a loop which fills a tensor stays linear.
Tensor write_to_first(Call& in, const Integers& offsets, std::optional<BinaryOp> reduction) {
  const int64_t count = std::ssize(offsets);
  const int64_t block = in[2].size() > 0 ? in[2].size() / count : 1;
  const Tensor indices = Tensor::empty({count}, DType::int64);
  std::ranges::transform(offsets, raw<int64_t>(indices), [&](int64_t at) { return at / block; });
  return scatter(in.take(0).tensor, indices, in[2], reduction);
}

// For each row of indices [..., K], the offset of what it picks from the first K axes.
Integers offsets_of(const Tensor& indices, const Shape& shape) {
  const int64_t depth = indices.shape(-1);
  const Integers all = integers_in(indices);
  const Strides strides = row_major_strides(shape);
  Integers offsets(indices.shape().without_axis(-1).elements());
  const int64_t* next = all.begin();
  for (int64_t& offset : offsets) {
    for (int64_t axis = 0; axis < depth; ++axis)
      offset += checked_index(*next++, shape.begin()[axis]) * strides.begin()[axis];
  }
  return offsets;
}

Kernel scatter_slices(Node& node) {
  // The offsets of constant indices hold for as long as the data keeps its shape.
  struct Known {
    std::once_flag once;
    Shape shape;
    Integers offsets;
  };
  const auto known = node.knows({1}) ? std::make_shared<Known>() : nullptr;
  return [known, reduction = reduction_of(node)](Call& in) {
    const Shape shape = in[0].shape();
    require(in[1].rank() > 0 && in[1].shape(-1) <= shape.rank(), "indices {} don't fit {}", in[1],
            in[0]);
    Shape expected = in[1].shape().without_axis(-1);
    for (int64_t axis = in[1].shape(-1); axis < shape.rank(); ++axis)
      expected.push_back(shape.begin()[axis]);
    require(in[2].shape() == expected, "updates: expected the shape {}, got {}", expected, in[2]);
    if (known != nullptr) {
      std::call_once(known->once, [&] {
        known->offsets = offsets_of(in[1], shape);
        known->shape = shape;
      });
      if (known->shape == shape) return write_to_first(in, known->offsets, reduction);
    }
    return write_to_first(in, offsets_of(in[1], shape), reduction);
  };
}

// Each index stands for one coordinate of its own place.
Integers element_offsets(const Tensor& indices, const Shape& shape, int axis) {
  require(indices.rank() == shape.rank(), "indices {} don't fit the shape {}", indices, shape);
  for (int i = 0; i < shape.rank(); ++i)
    require(i == axis || indices.shape(i) <= shape[i], "indices {} don't fit the shape {}", indices,
            shape);
  const Strides strides = row_major_strides(shape);
  Integers offsets = integers_in(indices);
  for (int64_t place = 0; int64_t& offset : offsets) {
    offset = checked_index(offset, shape[axis]) * strides[axis];
    int64_t rest = place++;
    for (int i = shape.rank() - 1; i >= 0; rest /= indices.shape(i--))
      offset += i == axis ? 0 : rest % indices.shape(i) * strides[i];
  }
  return offsets;
}

Kernel scatter_elements(Node& node) {
  return [given = node.integer("axis", 0), reduction = reduction_of(node)](Call& in) {
    require(in[2].shape() == in[1].shape(), "updates: expected the shape {}, got {}", in[1].shape(),
            in[2]);
    return write_to_first(
        in, element_offsets(in[1], in[0].shape(), checked_axis(given, in[0].rank())), reduction);
  };
}

Kernel pick_elements(Node& node) {
  return [given = node.integer("axis", 0)](Call& in) {
    const Integers offsets =
        element_offsets(in[1], in[0].shape(), checked_axis(given, in[0].rank()));
    return gather(reshape(in[0], {in[0].size()}),
                  Tensor::of<int64_t>(offsets, in[1].shape()).to(in[0].device()));
  };
}

constexpr auto kOperators = std::to_array<Operator>({
    {.name = "Gather", .make = pick, .inputs = 2, .data_inputs = 1},
    {.name = "GatherElements", .make = pick_elements, .inputs = 2, .data_inputs = 1},
    {.name = "ScatterElements", .make = scatter_elements, .inputs = 3, .cpu_only = true},
    {.name = "ScatterND", .make = scatter_slices, .inputs = 3, .cpu_only = true},
});

}  // namespace

std::span<const Operator> indexing_operators() { return kOperators; }

}  // namespace nestrnn::internal::onnx
