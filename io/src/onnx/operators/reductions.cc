#include <algorithm>
#include <array>
#include <limits>

#include "core/internal/row_ops.h"
#include "io/src/onnx/node.h"
#include "io/src/onnx/operators/array_ops.h"
#include "nestrnn/core/ops.h"

namespace nestrnn::internal::onnx {
namespace {

// The axes are not negative, and stay with size 1.
using Reduce = Tensor (*)(const Tensor& x, const ReduceOptions& options);

Shape reduced_shape(Shape shape, const ReduceOptions& options) {
  for (const int64_t axis : options.axes) shape[static_cast<int>(axis)] = 1;
  return shape;
}

template <bool kLargest>
Tensor extreme(const Tensor& x, const ReduceOptions& options) {
  if (x.dtype() == DType::boolean) return (kLargest ? reduce_any : reduce_all)(x, options);
  if (x.size() > 0) return (kLargest ? reduce_max : reduce_min)(x, options);
  // Of nothing, it is the other end of the dtype's range, to which a cast saturates.
  const double end = (kLargest ? -1 : 1) * std::numeric_limits<double>::infinity();
  return cast(full(reduced_shape(x.shape(), options), end, DType::float32, x.device()), x.dtype());
}

// Integers are reduced as float64.
template <Reduce kReduce>
Tensor in_floats(const Tensor& x, const ReduceOptions& options) {
  if (is_floating(x.dtype())) return kReduce(x, options);
  return cast(kReduce(cast(x, DType::float64), options), x.dtype());
}

Tensor l1_norm(const Tensor& x, const ReduceOptions& options) {
  return reduce_sum(abs(x), options);
}
Tensor sum_of_squares(const Tensor& x, const ReduceOptions& options) {
  return reduce_sum(x * x, options);
}

Tensor l2_norm(const Tensor& x, const ReduceOptions& options) {
  return sqrt(sum_of_squares(x, options));
}

Tensor log_sum(const Tensor& x, const ReduceOptions& options) {
  return log(reduce_sum(x, options));
}

// The largest is taken out first, so that nothing overflows, unless it is infinite.
Tensor log_sum_exp(const Tensor& x, const ReduceOptions& options) {
  const Tensor largest = extreme<true>(x, options);
  const Tensor shift =
      where(less(abs(largest), std::numeric_limits<double>::infinity()), largest, 0);
  return log_sum(exp(x - shift), options) + shift;
}

// Halves multiply until one element is left.
Tensor product(const Tensor& x, const ReduceOptions& options) {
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
  return [axes = node.setting("axes", 1), keeps = node.flag("keepdims", true),
          is_idle_without_axes = node.flag("noop_with_empty_axes")](Call& in) {
    const Tensor& x = in[0];
    Axes chosen;
    for (const int64_t axis : axes(in)) chosen.push_back(checked_axis(axis, x.rank()));
    // Each element alone, so that a sum of squares still squares.
    if (chosen.rank() == 0 && (is_idle_without_axes || x.rank() == 0))
      return squeeze(kReduce(expand_dims(x, 0), {{0}, true}), 0);
    if (chosen.rank() == 0) {
      for (int axis = 0; axis < x.rank(); ++axis) chosen.push_back(axis);
    }
    Tensor result = kReduce(x, {chosen, true});
    for (int axis = x.rank() - 1; axis >= 0 && !keeps; --axis) {
      if (std::ranges::count(chosen, axis) > 0) result = squeeze(result, axis);
    }
    return result;
  };
}

// Turns the order round, with no overflow at the lowest integer.
Tensor mirrored(const Tensor& x) { return is_integer(x.dtype()) ? -1 - x : -x; }

NodeFunction arg_extreme(Node& node) {
  return
      [is_min = node.op() == "ArgMin", given = node.integer("axis", 0),
       keeps = node.flag("keepdims", true), takes_last = node.flag("select_last_index")](Call& in) {
        const Tensor x = is_min ? mirrored(in[0]) : in[0];
        const int axis = checked_axis(given, x.rank());
        const int64_t last = x.shape(axis) - 1;
        const Tensor indices = takes_last ? last - argmax(flip(x, axis), axis) : argmax(x, axis);
        return keeps ? expand_dims(indices, axis) : indices;
      };
}

NodeFunction top(Node& node) {
  node.accept("sorted");
  return [given = node.integer("axis", -1), largest = node.flag("largest", true),
          k = node.find<int64_t>("k")](Call& in) {
    const int axis = checked_axis(given, in[0].rank());
    const Tensor x = swap_axes(largest ? in[0] : mirrored(in[0]), axis, -1);
    const auto [values, indices] = top_k(x, k ? *k : only_integer(in[1]));
    in.set(1, {swap_axes(indices, axis, -1)});
    return swap_axes(largest ? values : mirrored(values), axis, -1);
  };
}

constexpr Operator reducing(std::string_view name, NodeFunction (*make)(Node&)) {
  return {.name = name, .make = make, .optional_inputs = 1, .data_inputs = 1};
}

constexpr auto kOperators = std::to_array<Operator>({
    {"ArgMax", arg_extreme},
    {"ArgMin", arg_extreme},
    reducing("ReduceL1", reduction<l1_norm>),
    reducing("ReduceL2", reduction<in_floats<l2_norm>>),
    reducing("ReduceLogSum", reduction<in_floats<log_sum>>),
    reducing("ReduceLogSumExp", reduction<in_floats<log_sum_exp>>),
    reducing("ReduceMax", reduction<extreme<true>>),
    reducing("ReduceMean", reduction<in_floats<reduce_mean>>),
    reducing("ReduceMin", reduction<extreme<false>>),
    reducing("ReduceProd", reduction<product>),
    reducing("ReduceSum", reduction<reduce_sum>),
    reducing("ReduceSumSquare", reduction<sum_of_squares>),
    {.name = "TopK", .make = top, .optional_inputs = 1, .outputs = 2, .data_inputs = 1},
});

}  // namespace

std::span<const Operator> reduction_operators() { return kOperators; }

}  // namespace nestrnn::internal::onnx
