// Operators that read or write by indices.
#include <array>

#include "core/internal/graph_ops.h"
#include "core/internal/row_ops.h"
#include "core/internal/trace.h"
#include "io/src/onnx/node.h"
#include "nestrnn/core/ops.h"

namespace nestrnn::internal::onnx {
namespace {

// int64 indices that count from the start. Those that can be read on the host are checked there.
// Others stay out of range, for a gather to report.
Tensor from_start(const Tensor& indices, int64_t size) {
  if (is_traced(indices)) {
    require(is_integer(indices.dtype()), "expected integers, got {}", indices);
    const Tensor given = cast(indices, DType::int64);
    return where(logical_and(less(given, 0), greater_equal(given, -size)), given + size, given);
  }
  Integers values = integers_in(indices);
  for (int64_t& index : values) index = checked_index(index, size);
  return Tensor::of<int64_t>(values, indices.shape());
}

// Each index times `stride`, once it has been checked.
Tensor offsets_along(const Tensor& indices, int64_t size, int64_t stride) {
  const Tensor positive = from_start(indices, size);
  if (!is_traced(positive)) return positive * stride;
  return gather(arange(size, DType::int64, positive.device()) * stride, positive);
}

NodeFunction gather_slices(Node& node) {
  return [given = node.integer("axis", 0)](Call& in) {
    const Tensor& x = in[0];
    const int axis = checked_axis(given, x.rank());
    if (in[1].rank() == 0 && !is_traced(in[1]))
      return index_along(x, axis, checked_index(only_integer(in[1]), x.shape(axis)));
    const Tensor indices = from_start(in[1], x.shape(axis));
    const Device device = is_traced(indices) ? indices.device() : x.device();
    return gather(x.to(device), indices.to(device), axis);
  };
}

std::optional<BinaryOp> reduction_of(Node& node) {
  const std::string_view name = node.choice("reduction", {"none", "add", "mul", "max", "min"});
  if (name == "none") return std::nullopt;
  if (name == "add" || name == "mul") return name == "add" ? BinaryOp::add : BinaryOp::multiply;
  return name == "max" ? BinaryOp::maximum : BinaryOp::minimum;
}

// It takes the data, so that a loop which fills a tensor writes in place, and stays linear.
Tensor scatter_into_first(Call& in, const Tensor& blocks, std::optional<BinaryOp> reduction) {
  return scatter(in.take(0).tensor, reshape(blocks, {blocks.size()}), in[2], reduction);
}

NodeFunction scatter_nd(Node& node) {
  return [reduction = reduction_of(node)](Call& in) {
    const Shape shape = in[0].shape();
    require(in[1].rank() > 0 && in[1].shape(-1) <= shape.rank(), "indices {} don't fit {}", in[1],
            in[0]);
    const auto depth = static_cast<int>(in[1].shape(-1));
    Shape expected = in[1].shape().without_axis(-1);
    Tensor blocks = zeros(expected, DType::int64);
    for (int axis = depth; axis < shape.rank(); ++axis) expected.push_back(shape[axis]);
    require(in[2].shape() == expected, "updates: expected the shape {}, got {}", expected, in[2]);
    int64_t stride = 1;
    for (int axis = depth - 1; axis >= 0; stride *= shape[axis--])
      blocks =
          blocks + offsets_along(index_along(in[1], in[1].rank() - 1, axis), shape[axis], stride);
    return scatter_into_first(in, blocks, reduction);
  };
}

// Each index takes the place of one of its own coordinates.
Tensor element_offsets(const Tensor& indices, const Shape& shape, int axis) {
  require(indices.rank() == shape.rank(), "indices {} don't fit the shape {}", indices, shape);
  const Strides strides = row_major_strides(shape);
  Tensor others = zeros({}, DType::int64);
  for (int i = 0; i < shape.rank(); ++i) {
    require(i == axis || indices.shape(i) <= shape[i], "indices {} don't fit the shape {}", indices,
            shape);
    others = expand_dims(others, -1) + arange(i == axis ? 1 : indices.shape(i)) * strides[i];
  }
  const Tensor offsets = offsets_along(indices, shape[axis], strides[axis]);
  return offsets + others.to(offsets.device());
}

NodeFunction scatter_elements(Node& node) {
  return [given = node.integer("axis", 0), reduction = reduction_of(node)](Call& in) {
    require(in[2].shape() == in[1].shape(), "updates: expected the shape {}, got {}", in[1].shape(),
            in[2]);
    return scatter_into_first(
        in, element_offsets(in[1], in[0].shape(), checked_axis(given, in[0].rank())), reduction);
  };
}

NodeFunction gather_elements(Node& node) {
  return [given = node.integer("axis", 0)](Call& in) {
    const Tensor offsets = element_offsets(in[1], in[0].shape(), checked_axis(given, in[0].rank()));
    return gather(reshape(in[0], {in[0].size()}), offsets.to(in[0].device()));
  };
}

constexpr auto kOperators = std::to_array<Operator>({
    {.name = "Gather", .make = gather_slices, .inputs = 2, .data_inputs = 1},
    {.name = "GatherElements", .make = gather_elements, .inputs = 2, .data_inputs = 1},
    {.name = "ScatterElements", .make = scatter_elements, .inputs = 3, .cpu_only = true},
    {.name = "ScatterND", .make = scatter_nd, .inputs = 3, .cpu_only = true},
});

}  // namespace

std::span<const Operator> indexing_operators() { return kOperators; }

}  // namespace nestrnn::internal::onnx
