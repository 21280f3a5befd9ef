// Operators that read or write by indices.
#include <array>

#include "core/internal/backend.h"
#include "core/internal/graph_ops.h"
#include "core/internal/row_ops.h"
#include "core/internal/trace.h"
#include "io/src/onnx/node.h"
#include "io/src/onnx/operators/array_ops.h"
#include "nestrnn/core/ops.h"

namespace nestrnn::internal::onnx {
namespace {

// Converts indices to int64, and adds `size` to negative ones. Indices that can be read on the host
// are checked here. Traced indices stay out of range, for a gather to report.
Tensor normalize_indices(const Tensor& indices, int64_t size) {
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
  const Tensor positive = normalize_indices(indices, size);
  if (!is_traced(positive)) return positive * stride;
  return gather(arange(size, DType::int64, positive.device()) * stride, positive);
}

NodeFunction gather_node(Node& node) {
  return [given = node.integer("axis", 0)](Call& in) {
    const Tensor& x = in[0];
    const int axis = checked_axis(given, x.rank());
    if (in[1].rank() == 0 && !is_traced(in[1]))
      return index_along(x, axis, checked_index(only_integer(in[1]), x.shape(axis)));
    const Tensor indices = normalize_indices(in[1], x.shape(axis));
    const Device device = is_traced(indices) ? indices.device() : x.device();
    return gather(x.to(device), indices.to(device), axis);
  };
}

struct Reduction {
  std::optional<BinaryOp> op{};
  bool is_mean = false;
};

Reduction reduction_of(Node& node) {
  const std::string_view name =
      node.choice("reduction", {"none", "add", "mul", "max", "min", "mean"});
  if (name == "none") return {};
  if (name == "add" || name == "mean") return {BinaryOp::add, name == "mean"};
  if (name == "mul") return {BinaryOp::multiply};
  return {name == "max" ? BinaryOp::maximum : BinaryOp::minimum};
}

// Takes ownership of input 0, so that a loop which fills a tensor writes in place and stays linear.
Tensor scatter_into_data(Call& in, const Tensor& blocks, const Tensor& updates,
                         Reduction reduction = {}) {
  const Device device = is_traced(blocks) ? blocks.device() : updates.device();
  const Tensor indices = reshape(blocks, {blocks.size()}).to(device);
  if (!reduction.is_mean)
    return scatter(in.take(0).tensor.to(device), indices, updates, reduction.op);
  // The mean includes the original element. Integers round down.
  const DType dtype = updates.dtype();
  const DType wide = is_floating(dtype) ? DType::float64 : DType::int64;
  const Tensor one = full({}, 1, wide, device);
  const Tensor sums = scatter(cast(in[0], wide), indices, cast(updates, wide), reduction.op);
  const Tensor counts = scatter(broadcast_to(one, sums.shape()), indices,
                                broadcast_to(one, updates.shape()), reduction.op);
  return cast((is_floating(dtype) ? sums : sums - mod(sums, counts)) / counts, dtype);
}

// Flat indices of blocks of `shape`. Each tuple along the last axis of `indices` indexes the axes
// from `first` on; the axes before `first` are batch axes.
Tensor block_indices(const Tensor& indices, const Shape& shape, int first) {
  require(indices.rank() > first && indices.shape(-1) <= shape.rank() - first,
          "indices {} don't fit the shape {}", indices, shape);
  Tensor blocks = broadcast_to(zeros({}, DType::int64), indices.shape().without_axis(-1));
  int64_t stride = 1;
  for (auto i = static_cast<int>(indices.shape(-1)) - 1; i >= 0; stride *= shape[first + i--]) {
    const Tensor offsets =
        offsets_along(index_along(indices, indices.rank() - 1, i), shape[first + i], stride);
    blocks = blocks.to(offsets.device()) + offsets;
  }
  for (int axis = first - 1; axis >= 0; stride *= shape[axis--]) {
    require(indices.shape(axis) == shape[axis], "the batch of indices {} is not that of {}",
            indices, shape);
    blocks = blocks + along(arange(shape[axis], DType::int64, blocks.device()) * stride, axis,
                            blocks.rank());
  }
  return blocks;
}

NodeFunction scatter_nd(Node& node) {
  return [reduction = reduction_of(node)](Call& in) {
    const Tensor blocks = block_indices(in[1], in[0].shape(), 0);
    Shape expected = blocks.shape();
    for (auto axis = static_cast<int>(in[1].shape(-1)); axis < in[0].rank(); ++axis)
      expected.push_back(in[0].shape(axis));
    require(in[2].shape() == expected, "updates: expected the shape {}, got {}", expected, in[2]);
    return scatter_into_data(in, blocks, in[2], reduction);
  };
}

NodeFunction gather_nd(Node& node) {
  return [given = node.integer("batch_dims", 0)](Call& in) {
    const Tensor& x = in[0];
    require(given >= 0 && given < x.rank(), "batch_dims is {}, for {}", given, x);
    const Tensor blocks = block_indices(in[1], x.shape(), static_cast<int>(given));
    const std::span sizes(x.shape().begin(), x.shape().end());
    const size_t indexed = given + in[1].shape(-1);
    const Shape flat =
        Shape(sizes.subspan(indexed)).with_axis(0, Shape(sizes.first(indexed)).elements());
    return gather(reshape(x, flat), blocks.to(x.device()));
  };
}

NodeFunction tensor_scatter(Node& node) {
  return [given = node.integer("axis", -2),
          wraps = node.choice("mode", {"linear", "circular"}) == "circular"](Call& in) {
    const Shape shape = in[0].shape();
    const int axis = checked_axis(given, shape.rank());
    require(axis > 0 && in[1].rank() == shape.rank() && in[1].shape(axis) <= shape[axis] &&
                in[1].shape().without_axis(axis) == shape.without_axis(axis),
            "the update {} doesn't fit axis {} of the cache {}", in[1], axis, in[0]);
    if (in[1].size() == 0) return in[0];
    const auto indices_up_to = [&](int64_t count) {
      return arange(count, DType::int64, in[1].device());
    };
    Tensor slots = indices_up_to(in[1].shape(axis));
    if (in[2].defined()) slots = slots + reshape(cast(in[2], DType::int64), {shape[0], 1, 1});
    slots = gather(indices_up_to(shape[axis]), wraps ? mod(slots, shape[axis]) : slots);
    const Tensor rows = reshape(indices_up_to(split_at(shape, axis).outer), {shape[0], -1, 1});
    return scatter_into_data(in, rows * shape[axis] + slots, in[1]);
  };
}

NodeFunction one_hot(Node& node) {
  return [given = node.integer("axis", -1)](Call& in) {
    const Device device = in[0].device();
    const int rank = in[0].rank() + 1;
    const int axis = checked_axis(given, rank);
    const int64_t depth = only_integer(cast(in[1], DType::int64));
    require(depth > 0 && in[2].shape() == Shape{2},
            "expected a positive depth and two values, got {} and {}", depth, in[2]);
    const Tensor indices = expand_dims(cast(in[0], DType::int64), axis);
    const Tensor is_hot = equal(where(less(indices, 0), indices + depth, indices),
                                along(arange(depth, DType::int64, device), axis, rank));
    return where(is_hot, index_along(in[2], 0, 1), index_along(in[2], 0, 0));
  };
}

// Flat offsets into `shape`. Each element of `indices` keeps its own coordinates, except that its
// value replaces the coordinate on `axis`.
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
    return scatter_into_data(
        in, element_offsets(in[1], in[0].shape(), checked_axis(given, in[0].rank())), in[2],
        reduction);
  };
}

NodeFunction gather_elements(Node& node) {
  return [given = node.integer("axis", 0)](Call& in) {
    const Tensor offsets = element_offsets(in[1], in[0].shape(), checked_axis(given, in[0].rank()));
    return gather(reshape(in[0], {in[0].size()}), offsets.to(in[0].device()));
  };
}

constexpr auto kOperators = std::to_array<Operator>({
    {.name = "Gather", .make = gather_node, .inputs = 2, .data_inputs = 1},
    {.name = "GatherElements", .make = gather_elements, .inputs = 2, .data_inputs = 1},
    {.name = "GatherND", .make = gather_nd, .inputs = 2, .data_inputs = 1},
    {"OneHot", one_hot, 3},
    {.name = "Scatter", .make = scatter_elements, .inputs = 3},
    {.name = "ScatterElements", .make = scatter_elements, .inputs = 3},
    {.name = "ScatterND", .make = scatter_nd, .inputs = 3},
    {.name = "TensorScatter", .make = tensor_scatter, .inputs = 2, .optional_inputs = 1},
});

}  // namespace

std::span<const Operator> indexing_operators() { return kOperators; }

}  // namespace nestrnn::internal::onnx
