// GridSample and AffineGrid, with which text recognisers straighten a line before they read it.
#include <array>

#include "core/internal/budgets.h"
#include "core/internal/graph_ops.h"
#include "core/internal/row_ops.h"
#include "io/src/onnx/node.h"
#include "io/src/onnx/operators/array_ops.h"
#include "nestrnn/core/ops.h"

namespace nestrnn::internal::onnx {
namespace {

constexpr int kMostDimensions = 3;

// One of the elements that each point mixes. Both are [N, points].
struct Tap {
  Tensor index;
  Tensor weight;
};

// Keys's cubic kernel with a = -0.75, for distances up to 1 and from 1 to 2.
Tensor near_cubic(const Tensor& d) { return (d * 1.25 - 2.25) * d * d + 1; }
Tensor far_cubic(const Tensor& d) { return (((d - 5) * d + 8) * d - 4) * -0.75; }

class GridSample {
 public:
  explicit GridSample(Node& node)
      : mode_(node.choice("mode", {"linear", "bilinear", "nearest", "cubic", "bicubic"})),
        padding_(node.choice("padding_mode", {"zeros", "border", "reflection"})),
        aligns_corners_(node.flag("align_corners")) {}

  Tensor operator()(Call& in) const {
    Tensor x = in[0];
    const int count = x.rank() - 2;
    require(count > 0 && count <= kMostDimensions && is_floating(x.dtype()) && x.size() > 0,
            "expected floats [N, C, ...] with 1 to 3 dimensions, got {}", x);
    require(in[1].rank() == x.rank() && in[1].shape(0) == x.shape(0) && in[1].shape(-1) == count,
            "the grid {} doesn't fit {}", in[1], x);
    const Shape points = in[1].shape().without_axis(-1);
    const Tensor grid =
        reshape(cast(in[1], x.dtype()), {x.shape(0), points.without_axis(0).elements(), count});

    // Each axis gets a last element of zero, for taps that lie outside.
    std::vector<Tap> taps{
        {expand_dims(arange(x.shape(0)), 1).to(x.device()), full({}, 1, x.dtype(), x.device())}};
    for (int i = 0; i < count; ++i) {
      const int64_t size = x.shape(2 + i);
      std::vector<Tap> joined;
      for (const Tap& tap : taps_along(index_along(grid, 2, count - 1 - i), size)) {
        const Tensor index = resolved(tap.index, size);
        for (const Tap& outer : taps)
          joined.push_back({outer.index * (size + 1) + index, outer.weight * tap.weight});
      }
      taps = std::move(joined);
      x = pad(x, 2 + i, 0, 1);
    }

    const int64_t channels = x.shape(1);
    const Tensor pixels = reshape(swap_axes(merged_from(x, 2), 1, 2), {-1, channels});
    Tensor sum;  // [N, points, C]
    for (const Tap& tap : taps) {
      Deadline::check();
      const Tensor term = gather(pixels, tap.index) * expand_dims(tap.weight, -1);
      sum = sum.defined() ? sum + term : term;
    }
    return reshape(swap_axes(sum, 1, 2), points.with_axis(1, channels));
  }

 private:
  // `grid` runs from -1 to 1 over the axis. The indices are still floats, and may lie outside it.
  std::vector<Tap> taps_along(const Tensor& grid, int64_t size) const {
    Tensor at = aligns_corners_ ? (grid + 1) * 0.5 * (size - 1) : ((grid + 1) * size - 1) * 0.5;
    // A cubic pads each of its taps. The others move the point, which decides a tie for nearest.
    if (!mode_.ends_with("cubic")) at = moved_inside(at, size);
    if (mode_ == "nearest")
      return {{math_function(UnaryOp::round, at), full({}, 1, at.dtype(), at.device())}};
    const Tensor low = math_function(UnaryOp::floor, at);
    const Tensor past = at - low;
    if (mode_.ends_with("linear")) return {{low, 1 - past}, {low + 1, past}};
    return {{low - 1, far_cubic(past + 1)},
            {low, near_cubic(past)},
            {low + 1, near_cubic(1 - past)},
            {low + 2, far_cubic(2 - past)}};
  }

  Tensor moved_inside(Tensor at, int64_t size) const {
    if (padding_ == "zeros") return at;
    if (padding_ == "reflection" && size > 1) {
      const double margin = aligns_corners_ ? 0 : 0.5;
      const double span = static_cast<double>(size - 1) + 2 * margin;
      at = span - abs(mod(at + margin, 2 * span) - span) - margin;
    }
    return minimum(maximum(at, 0), size - 1);
  }

  // int64, and `size` for a tap that is outside or NaN.
  Tensor resolved(const Tensor& index, int64_t size) const {
    const Tensor at = moved_inside(index, size);
    return cast(where(logical_and(greater(at, -1), less(at, size)), at, size), DType::int64);
  }

  std::string_view mode_;
  std::string_view padding_;
  bool aligns_corners_;
};

NodeFunction grid_sample(Node& node) { return GridSample(node); }

// theta is [N, D, D + 1], and the result [N, sizes..., D], with the last axis's coordinate first.
NodeFunction affine_grid(Node& node) {
  return [aligns_corners = node.flag("align_corners")](Call& in) {
    const Tensor& theta = in[0];
    const Integers sizes = integers_in(in[1]);
    const int count = static_cast<int>(sizes.size()) - 2;
    require((count == 2 || count == 3) && theta.shape() == Shape{sizes[0], count, count + 1},
            "expected theta [N, 2, 3] or [N, 3, 4] and a size that fits it, got {} and {} sizes",
            theta, sizes.size());
    Tensor grid = index_along(theta, 2, count);
    for (int i = 0; i < count; ++i) {
      const int64_t size = sizes[2 + i];
      require(size >= 0, "axis {} has the size {}", 2 + i, size);
      const Tensor centred = arange(size, theta.dtype()) * 2 - (size - 1);
      const Tensor steps = centred / std::max<int64_t>(aligns_corners ? size - 1 : size, 1);
      Tensor column = index_along(theta, 2, count - 1 - i);
      while (column.rank() <= grid.rank()) column = expand_dims(column, 1);
      grid = expand_dims(grid, -2) + column * expand_dims(steps.to(theta.device()), 1);
    }
    return grid;
  };
}

constexpr auto kOperators = std::to_array<Operator>({
    {.name = "AffineGrid", .make = affine_grid, .inputs = 2, .data_inputs = 1},
    {"GridSample", grid_sample, 2},
});

}  // namespace

std::span<const Operator> grid_sample_operators() { return kOperators; }

}  // namespace nestrnn::internal::onnx
