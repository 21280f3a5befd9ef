#include <algorithm>
#include <array>
#include <limits>

#include "core/internal/graph_ops.h"
#include "core/internal/row_ops.h"
#include "io/src/onnx/node.h"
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

Tensor mean(const Tensor& x, const ReduceOptions& options) {
  if (is_floating(x.dtype())) return reduce_mean(x, options);
  return cast(reduce_mean(cast(x, DType::float64), options), x.dtype());
}

Tensor sum_of_sizes(const Tensor& x, const ReduceOptions& options) {
  return reduce_sum(abs(x), options);
}
Tensor sum_of_squares(const Tensor& x, const ReduceOptions& options) {
  return reduce_sum(x * x, options);
}

Tensor length(const Tensor& x, const ReduceOptions& options) {
  const Tensor floats = is_floating(x.dtype()) ? x : cast(x, DType::float64);
  return cast(sqrt(sum_of_squares(floats, options)), x.dtype());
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

NodeFunction place_of_extreme(Node& node) {
  return [is_min = node.op() == "ArgMin", given = node.integer("axis", 0),
          keeps = node.flag("keepdims", true),
          takes_last = node.flag("select_last_index")](Call& in) {
    const Tensor x = is_min ? mirrored(in[0]) : in[0];
    const int axis = checked_axis(given, x.rank());
    const int64_t last = x.shape(axis) - 1;
    const Tensor places =
        takes_last
            ? last -
                  argmax(gather(x, last - arange(last + 1, DType::int64, x.device()), axis), axis)
            : argmax(x, axis);
    return keeps ? expand_dims(places, axis) : places;
  };
}

NodeFunction best(Node& node) {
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

Tensor reversed(const Tensor& x, int axis) {
  const int64_t size = x.shape(axis);
  return gather(x, size - 1 - arange(size, DType::int64, x.device()), axis);
}

// One index later, after a zero.
Tensor shifted(const Tensor& x, int axis) {
  Shape first = x.shape();
  first[axis] = 1;
  return slice(concat({zeros(first, x.dtype(), x.device()), x}, axis), axis, 0, x.shape(axis));
}

NodeFunction cumulative_sum(Node& node) {
  return [is_exclusive = node.flag("exclusive"), is_reverse = node.flag("reverse")](Call& in) {
    const int axis = checked_axis(only_integer(in[1]), in[0].rank());
    Tensor sums = cumsum(is_reverse ? reversed(in[0], axis) : in[0], axis);
    if (is_exclusive) sums = shifted(sums, axis);
    return is_reverse ? reversed(sums, axis) : sums;
  };
}

constexpr Operator reducing(std::string_view name, NodeFunction (*make)(Node&)) {
  return {.name = name, .make = make, .optional_inputs = 1, .data_inputs = 1};
}

constexpr auto kOperators = std::to_array<Operator>({
    {"ArgMax", place_of_extreme},
    {"ArgMin", place_of_extreme},
    {.name = "CumSum", .make = cumulative_sum, .inputs = 2, .data_inputs = 1, .cpu_only = true},
    reducing("ReduceL1", reduction<sum_of_sizes>),
    reducing("ReduceL2", reduction<length>),
    reducing("ReduceMax", reduction<extreme<true>>),
    reducing("ReduceMean", reduction<mean>),
    reducing("ReduceMin", reduction<extreme<false>>),
    reducing("ReduceProd", reduction<product>),
    reducing("ReduceSum", reduction<reduce_sum>),
    reducing("ReduceSumSquare", reduction<sum_of_squares>),
    {.name = "TopK", .make = best, .optional_inputs = 1, .outputs = 2, .data_inputs = 1},
});

}  // namespace

std::span<const Operator> reduction_operators() { return kOperators; }

}  // namespace nestrnn::internal::onnx
