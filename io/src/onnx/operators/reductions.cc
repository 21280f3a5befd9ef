#include <algorithm>
#include <array>
#include <limits>

#include "core/internal/row_ops.h"
#include "io/src/onnx/node.h"
#include "io/src/onnx/operators/array_ops.h"
#include "nestrnn/core/ops.h"

namespace nestrnn::internal::onnx {
namespace {

// A reduction. The axes in `options` are not negative, and are kept with size 1.
using Reduce = Tensor (*)(const Tensor& x, const ReduceOptions& options);

Shape reduced_shape(Shape shape, const ReduceOptions& options) {
  for (const int64_t axis : options.axes) shape[static_cast<int>(axis)] = 1;
  return shape;
}

template <bool kLargest>
Tensor reduce_extreme(const Tensor& x, const ReduceOptions& options) {
  if (x.dtype() == DType::boolean) return (kLargest ? reduce_any : reduce_all)(x, options);
  if (x.size() > 0) return (kLargest ? reduce_max : reduce_min)(x, options);
  // An empty reduction gives the opposite end of the dtype's range, to which the cast saturates.
  const double end = (kLargest ? -1 : 1) * std::numeric_limits<double>::infinity();
  return cast(full(reduced_shape(x.shape(), options), end, DType::float32, x.device()), x.dtype());
}

// Unlike the core ops, these take bools and empty tensors.
Tensor reduce_max_node(const Tensor& x, const ReduceOptions& options) {
  return reduce_extreme<true>(x, options);
}

Tensor reduce_min_node(const Tensor& x, const ReduceOptions& options) {
  return reduce_extreme<false>(x, options);
}

// Integers are reduced as float64.
template <Reduce kReduce>
Tensor in_floats(const Tensor& x, const ReduceOptions& options) {
  if (is_floating(x.dtype())) return kReduce(x, options);
  return cast(kReduce(cast(x, DType::float64), options), x.dtype());
}

Tensor reduce_l1(const Tensor& x, const ReduceOptions& options) {
  return reduce_sum(abs(x), options);
}
Tensor reduce_sum_square(const Tensor& x, const ReduceOptions& options) {
  return reduce_sum(x * x, options);
}

Tensor reduce_l2(const Tensor& x, const ReduceOptions& options) {
  return sqrt(reduce_sum_square(x, options));
}

Tensor reduce_log_sum(const Tensor& x, const ReduceOptions& options) {
  return log(reduce_sum(x, options));
}

// The maximum is subtracted first, unless it is infinite, so that exp does not overflow.
Tensor reduce_log_sum_exp(const Tensor& x, const ReduceOptions& options) {
  const Tensor largest = reduce_max_node(x, options);
  const Tensor shift =
      where(less(abs(largest), std::numeric_limits<double>::infinity()), largest, 0);
  return reduce_log_sum(exp(x - shift), options) + shift;
}

// Multiplies the two halves of each axis until one element is left.
Tensor reduce_prod(const Tensor& x, const ReduceOptions& options) {
  if (x.size() == 0) return full(reduced_shape(x.shape(), options), 1, x.dtype(), x.device());
  Tensor rest = x;
  for (const int64_t given : options.axes) {
    const int axis = static_cast<int>(given);
    while (const int64_t half = rest.shape(axis) / 2) {
      const auto parts = split(rest, {half, half, rest.shape(axis) % 2}, axis);
      rest = concat({parts[0] * parts[1], parts[2]}, axis);
    }
  }
  return rest;
}

template <Reduce kReduce>
NodeFunction reduction(Node& node) {
  return [axes = node.setting("axes", 1), keeps_dims = node.flag("keepdims", true),
          noop_with_empty_axes = node.flag("noop_with_empty_axes")](Call& in) {
    const Tensor& x = in[0];
    Axes chosen;
    for (const int64_t axis : axes(in)) chosen.push_back(checked_axis(axis, x.rank()));
    // Reduce each element by itself, so that ReduceSumSquare, for example, still squares it.
    if (chosen.rank() == 0 && (noop_with_empty_axes || x.rank() == 0))
      return squeeze(kReduce(expand_dims(x, 0), {{0}, true}), 0);
    if (chosen.rank() == 0) {
      for (int axis = 0; axis < x.rank(); ++axis) chosen.push_back(axis);
    }
    Tensor result = kReduce(x, {chosen, true});
    for (int axis = x.rank() - 1; axis >= 0 && !keeps_dims; --axis) {
      if (std::ranges::count(chosen, axis) > 0) result = squeeze(result, axis);
    }
    return result;
  };
}

// Reverses the order of the values, without overflow at the lowest integer.
Tensor order_reversed(const Tensor& x) { return is_integer(x.dtype()) ? -1 - x : -x; }

NodeFunction arg_extreme(Node& node, bool is_min) {
  return [is_min, given = node.integer("axis", 0), keeps_dims = node.flag("keepdims", true),
          takes_last = node.flag("select_last_index")](Call& in) {
    const Tensor x = is_min ? order_reversed(in[0]) : in[0];
    const int axis = checked_axis(given, x.rank());
    const int64_t last = x.shape(axis) - 1;
    const Tensor indices = takes_last ? last - argmax(flip(x, axis), axis) : argmax(x, axis);
    return keeps_dims ? expand_dims(indices, axis) : indices;
  };
}

NodeFunction arg_max(Node& node) { return arg_extreme(node, /*is_min=*/false); }
NodeFunction arg_min(Node& node) { return arg_extreme(node, /*is_min=*/true); }

NodeFunction top_k_node(Node& node) {
  node.accept("sorted");
  return [given = node.integer("axis", -1), largest = node.flag("largest", true),
          k = node.find<int64_t>("k")](Call& in) {
    const int axis = checked_axis(given, in[0].rank());
    const Tensor x = swap_axes(largest ? in[0] : order_reversed(in[0]), axis, -1);
    const auto [values, indices] = top_k(x, k ? *k : only_integer(in[1]));
    in.set(1, {swap_axes(indices, axis, -1)});
    return swap_axes(largest ? values : order_reversed(values), axis, -1);
  };
}

constexpr Operator reduce_operator(std::string_view name, NodeFunction (*make)(Node&)) {
  return {.name = name, .make = make, .optional_inputs = 1, .data_inputs = 1};
}

constexpr auto kOperators = std::to_array<Operator>({
    {"ArgMax", arg_max},
    {"ArgMin", arg_min},
    reduce_operator("ReduceL1", reduction<reduce_l1>),
    reduce_operator("ReduceL2", reduction<in_floats<reduce_l2>>),
    reduce_operator("ReduceLogSum", reduction<in_floats<reduce_log_sum>>),
    reduce_operator("ReduceLogSumExp", reduction<in_floats<reduce_log_sum_exp>>),
    reduce_operator("ReduceMax", reduction<reduce_max_node>),
    reduce_operator("ReduceMean", reduction<in_floats<reduce_mean>>),
    reduce_operator("ReduceMin", reduction<reduce_min_node>),
    reduce_operator("ReduceProd", reduction<reduce_prod>),
    reduce_operator("ReduceSum", reduction<reduce_sum>),
    reduce_operator("ReduceSumSquare", reduction<reduce_sum_square>),
    {.name = "TopK", .make = top_k_node, .optional_inputs = 1, .outputs = 2, .data_inputs = 1},
});

}  // namespace

std::span<const Operator> reduction_operators() { return kOperators; }

}  // namespace nestrnn::internal::onnx
