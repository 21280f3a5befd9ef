// Pools, in any number of dimensions. Each works on one axis after another.
#include <array>
#include <limits>

#include "core/internal/row_ops.h"
#include "io/src/onnx/operators/array_ops.h"
#include "io/src/onnx/operators/geometry.h"
#include "nestrnn/core/ops.h"

namespace nestrnn::internal::onnx {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

Geometry pool_geometry(Node& node) {
  Geometry geometry(node);
  require(!geometry.taps().empty(), "the attribute kernel_shape is missing");
  return geometry;
}

// Sums of views, which fuse into few kernels. For many taps, sums of 2, 4, 8, ... are made first.
Tensor sum_pool(const Tensor& x, int axis, const WindowAxis& window) {
  constexpr int64_t kFewTaps = 16;
  if (window.outputs == 0) return slice(x, axis, 0, 0);
  Tensor runs = pad(x, axis, window.before,
                    std::max<int64_t>(window.reach() - window.before - x.shape(axis), 0));
  Tensor sum;
  int64_t run = 1;  // the taps that each element of `runs` holds
  for (int64_t tap = 0; tap < window.taps;) {
    const int64_t left = (window.taps - tap) / run;
    if (left > kFewTaps && left % 2 == 0) {
      const int64_t size = runs.shape(axis) - run * window.dilation;
      runs = strided_slice(runs, axis, 0, size) +
             strided_slice(runs, axis, run * window.dilation, size);
      run *= 2;
      continue;
    }
    const Tensor term =
        strided_slice(runs, axis, tap * window.dilation, window.outputs, window.stride);
    sum = tap == 0 ? term : sum + term;
    tap += run;
  }
  return sum;
}

// How many taps of each window lie in [low, high): a vector, or a scalar if all taps do.
Tensor taps_within(WindowAxis window, int64_t low, int64_t high, const Tensor& like) {
  if (low <= -window.before && window.reach() - window.before <= high)
    return full({}, window.taps, like.dtype(), like.device());
  window.before += low;
  return sum_pool(full({high - low}, 1, like.dtype(), like.device()), 0, window);
}

// carry_state adds a second input: which steps of a chunk count.
NodeFunction average_pool(Node& node) {
  const Geometry geometry = pool_geometry(node);
  require(!node.has_input(1) || geometry.streamed_axis() >= 0, "expected one input, got two");
  return [=, counts_padding = node.flag("count_include_pad")](Call& in) {
    Tensor y = in[0];
    Tensor count = full({}, 1, y.dtype(), y.device());
    for (int axis = 2; const Geometry::Axis& window : geometry.windows_for(y.shape())) {
      const int64_t size = y.shape(axis);
      Tensor taps;
      if (in[1].defined() && axis == geometry.streamed_axis()) {
        taps = maximum(sum_pool(cast(in[1], y.dtype()), 0, window), 1);
      } else {
        taps = counts_padding ? taps_within(window, -window.before, size + window.after, y)
                              : taps_within(window, 0, size, y);
      }
      count = count * along(taps, axis, y.rank());
      y = sum_pool(y, axis++, window);
    }
    return y / count;
  };
}

int64_t norm_order(Node& node) {
  const int64_t p = node.integer("p", 2);
  require(p > 0, "expected p to be positive, got {}", p);
  return p;
}

Tensor abs_power(const Tensor& x, int64_t p) { return p == 2 ? x * x : pow(abs(x), p); }
Tensor root(const Tensor& x, int64_t p) {
  return p == 2 ? sqrt(x) : pow(x, 1 / static_cast<double>(p));
}

NodeFunction lp_pool(Node& node) {
  return [geometry = pool_geometry(node), p = norm_order(node)](Call& in) {
    Tensor y = abs_power(in[0], p);
    for (int axis = 2; const WindowAxis& window : geometry.windows_for(y.shape()))
      y = sum_pool(y, axis++, window);
    return root(y, p);
  };
}

// The kernel takes the last two axes.
Tensor max_pool_values(Tensor x, const Geometry::Axes& windows) {
  if (windows.size() == 1) return squeeze(max_pool(expand_dims(x, 2), last_two(windows)), 2);
  if (windows.size() == 2) return max_pool(x, last_two(windows));
  for (int axis = 2; axis < x.rank() - 2; ++axis)
    x = reduce_max(unfold(x, axis, windows[axis - 2], -kInfinity), {{axis + 1}});
  Shape shape = x.shape();
  const int64_t images = shape.without_axis(-1).without_axis(-1).elements();
  const Tensor y = max_pool(reshape(x, {1, images, shape[-2], shape[-1]}), last_two(windows));
  shape[-2] = y.shape(2);
  shape[-1] = y.shape(3);
  return reshape(y, shape);
}

// For each window, the index in the flattened x of its first element that is the largest. Indices
// are float64, so that infinity can stand for padding.
Tensor max_pool_indices(Tensor x, const Geometry::Axes& windows, bool is_column_major) {
  const Shape shape = x.shape();
  const Tensor counted = arange(x.size(), DType::float64, x.device());
  Tensor indices = reshape(counted, shape);
  for (int axis = x.rank() - 1; axis >= 2; --axis) {
    const Tensor taps = unfold(x, axis, windows[axis - 2], -kInfinity);
    x = reduce_max(taps, {{axis + 1}});
    const Tensor wins = logical_or(equal(taps, expand_dims(x, axis + 1)), not_equal(taps, taps));
    indices = reduce_min(
        where(wins, unfold(indices, axis, windows[axis - 2], kInfinity), kInfinity), {{axis + 1}});
  }
  indices = cast(where(less(indices, kInfinity), indices, -1), DType::int64);
  if (!is_column_major) return indices;
  Axes order = axes_from(0, shape.rank());
  Shape reversed = shape;
  std::reverse(order.begin() + 2, order.end());
  std::reverse(reversed.begin() + 2, reversed.end());
  const Tensor columns = reshape(transpose(reshape(counted, reversed), order), {-1});
  return cast(gather(pad(columns, 0, 1, 0, -1), indices + 1), DType::int64);
}

NodeFunction max_pool_node(Node& node) {
  return [geometry = pool_geometry(node), is_column_major = node.flag("storage_order")](Call& in) {
    const Geometry::Axes windows = geometry.windows_for(in[0].shape());
    // MaxPool's integer types have 8 bits, which float32 holds exactly.
    const Tensor x = is_integer(in[0].dtype()) ? cast(in[0], DType::float32) : in[0];
    if (in.wants(1)) in.set(1, {max_pool_indices(x, windows, is_column_major)});
    return cast(max_pool_values(x, windows), in[0].dtype());
  };
}

Tensor reduce_spatial(Tensor (*reduce)(const Tensor&, const ReduceOptions&), const Tensor& x) {
  check_channels(x);
  return x.rank() == 2 ? x : reduce(x, {axes_from(2, x.rank()), true});
}

NodeFunction global_average_pool(Node& /*node*/) {
  return [](Call& in) { return reduce_spatial(reduce_mean, in[0]); };
}

NodeFunction global_max_pool(Node& /*node*/) {
  return [](Call& in) { return reduce_spatial(reduce_max, in[0]); };
}

NodeFunction global_lp_pool(Node& node) {
  return [p = norm_order(node)](Call& in) {
    return root(reduce_spatial(reduce_sum, abs_power(in[0], p)), p);
  };
}

constexpr auto kOperators = std::to_array<Operator>({
    {"AveragePool", average_pool, 1, 1},
    {"GlobalAveragePool", global_average_pool},
    {"GlobalLpPool", global_lp_pool},
    {"GlobalMaxPool", global_max_pool},
    {"LpPool", lp_pool},
    {.name = "MaxPool", .make = max_pool_node, .outputs = 2, .folds = false},
});

}  // namespace

std::span<const Operator> pooling_operators() { return kOperators; }

}  // namespace nestrnn::internal::onnx
