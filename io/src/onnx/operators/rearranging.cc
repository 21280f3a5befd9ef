// Operators that move or mask elements by their positions.
#include <array>

#include "core/internal/row_ops.h"
#include "core/internal/trace.h"
#include "io/src/onnx/operators/array_ops.h"
#include "io/src/onnx/operators/geometry.h"
#include "nestrnn/core/ops.h"

namespace nestrnn::internal::onnx {
namespace {

// [N, C * b * b, H, W] is seen with six axes, in which the channel comes after the block's two, or
// before them if the mode is CRD.
struct Blocks {
  explicit Blocks(Node& node)
      : size(node.required<int64_t>("blocksize")),
        is_crd(node.choice("mode", {"DCR", "CRD"}) == "CRD") {
    require(size > 0 && size < 1 << 30, "blocksize has the value {}", size);
  }

  int64_t size;
  bool is_crd;
};

std::array<int64_t, 4> image_sizes(const Tensor& x) {
  require(x.rank() == 4, "expected [N, C, H, W], got {}", x);
  return {x.shape(0), x.shape(1), x.shape(2), x.shape(3)};
}

NodeFunction depth_to_space(Node& node) {
  return [blocks = Blocks(node)](Call& in) {
    const auto [n, depth, h, w] = image_sizes(in[0]);
    const int64_t b = blocks.size;
    require(depth % (b * b) == 0, "the channels of {} don't make blocks of {}", in[0], b);
    const int64_t c = depth / (b * b);
    const Tensor y = blocks.is_crd
                         ? transpose(reshape(in[0], {n, c, b, b, h, w}), {0, 1, 4, 2, 5, 3})
                         : transpose(reshape(in[0], {n, b, b, c, h, w}), {0, 3, 4, 1, 5, 2});
    return reshape(y, {n, c, h * b, w * b});
  };
}

NodeFunction space_to_depth(Node& node) {
  return [blocks = Blocks(node)](Call& in) {
    const auto [n, c, h, w] = image_sizes(in[0]);
    const int64_t b = blocks.size;
    require(h % b == 0 && w % b == 0, "{} is not made of blocks of {}", in[0], b);
    const Tensor y = transpose(reshape(in[0], {n, c, h / b, b, w / b, b}),
                               blocks.is_crd ? Axes{0, 1, 3, 5, 2, 4} : Axes{0, 3, 5, 1, 2, 4});
    return reshape(y, {n, c * b * b, h / b, w / b});
  };
}

NodeFunction col2im(Node& node) {
  return [geometry = Geometry(node)](Call& in) {
    const Shape taps(integers_in(in[2]));
    Shape shape = Shape(integers_in(in[1])).with_axis(0, 1).with_axis(0, 1);
    Geometry::Axes windows = geometry.windows_for(shape, taps);
    Shape counts;
    for (const WindowAxis& window : windows) counts.push_back(window.outputs);
    int64_t later_taps = taps.elements();
    int64_t later_windows = counts.elements();
    require(in[0].rank() == 3 && taps.rank() == counts.rank() && later_windows > 0 &&
                in[0].shape(1) % later_taps == 0 && in[0].shape(2) == later_windows,
            "expected {} columns of blocks {}, got {}", later_windows, taps, in[0]);
    shape[0] = in[0].shape(0);
    shape[1] = in[0].shape(1) / later_taps;
    Tensor y = in[0];
    int64_t rows = shape[0] * shape[1];
    for (int axis = 2; WindowAxis & window : windows) {
      const int64_t count = std::exchange(window.outputs, shape[axis++]);
      later_taps /= window.taps;
      later_windows /= count;
      y = swap_axes(reshape(y, {rows, window.taps, later_taps, count, later_windows}), 2, 3);
      y = overlap_add(flatten_from(y, 3), window);
      rows *= window.outputs;
    }
    return reshape(y, shape);
  };
}

NodeFunction reverse_sequence_node(Node& node) {
  const int64_t time = node.integer("time_axis", 0);
  const int64_t batch = node.integer("batch_axis", 1);
  require((time == 0 && batch == 1) || (time == 1 && batch == 0),
          "expected time_axis and batch_axis to be 0 and 1, got {} and {}", time, batch);
  return [axis = static_cast<int>(time)](Call& in) {
    require(in[0].rank() >= 2, "expected at least two axes, got {}", in[0]);
    const int64_t steps = in[0].shape(axis);
    const int64_t rows = in[0].shape(1 - axis);
    check_lengths(in[1], rows);
    if (!is_traced(in[1]) && reduce_all(equal(in[1], steps)).item<bool>()) return flip(in[0], axis);
    if (!is_recorded(in[0]) && !is_recorded(in[1]))
      return reverse_sequence(in[0], in[1], {axis, 1 - axis});
    // While recording, use gather, which is a graph primitive. The first gather checks the lengths.
    const Tensor lengths = gather(arange(steps + 1), in[1]);
    const Tensor step = expand_dims(arange(steps), 1);
    const Tensor sources = where(less(step, lengths), lengths - 1 - step, step);
    const Tensor flat = merge_leading_axes(swap_axes(in[0], 0, axis));
    return swap_axes(gather(flat, sources * rows + arange(rows)), 0, axis);
  };
}

// For each element of the last two axes, its column minus its row.
Tensor diagonals(const Tensor& x) {
  require(x.rank() >= 2, "expected at least two axes, got {}", x);
  return arange(x.shape(-1), DType::int64, x.device()) -
         expand_dims(arange(x.shape(-2), DType::int64, x.device()), 1);
}

NodeFunction trilu(Node& node) {
  return [is_upper = node.flag("upper", true)](Call& in) {
    const Tensor k = in[1].defined() ? reshape(in[1], {}) : zeros({}, DType::int64, in[0].device());
    const Tensor offsets = diagonals(in[0]);
    return where(is_upper ? greater_equal(offsets, k) : less_equal(offsets, k), in[0], 0);
  };
}

NodeFunction eye_like(Node& node) {
  const std::optional<int64_t> number = node.find<int64_t>("dtype");
  return [dtype = number ? std::optional(dtype_from(*number)) : std::nullopt,
          k = node.integer("k", 0)](Call& in) {
    require(in[0].rank() == 2, "expected a matrix, got {}", in[0]);
    return cast(equal(diagonals(in[0]), k), dtype.value_or(in[0].dtype()));
  };
}

constexpr auto kOperators = std::to_array<Operator>({
    {.name = "Col2Im", .make = col2im, .inputs = 3, .data_inputs = 1},
    {"DepthToSpace", depth_to_space},
    {"EyeLike", eye_like},
    {"ReverseSequence", reverse_sequence_node, 2},
    {"SpaceToDepth", space_to_depth},
    {"Trilu", trilu, 1, 1},
});

}  // namespace

std::span<const Operator> rearranging_operators() { return kOperators; }

}  // namespace nestrnn::internal::onnx
