#include "io/src/onnx/operators/array_ops.h"

#include <algorithm>

#include "core/internal/budgets.h"
#include "core/internal/check.h"
#include "core/internal/packed.h"
#include "core/internal/row_ops.h"
#include "nestrnn/core/ops.h"

namespace nestrnn::internal::onnx {

// The quotient makes up for what 1 + x lost in rounding.
Tensor log1p(const Tensor& x) {
  const Tensor sum = 1 + x;
  return where(equal(sum, 1), x, log(sum) * where(equal(sum, x), 1, x / (sum - 1)));
}

Tensor numpy_matmul(const Tensor& a, const Tensor& b) {
  if (a.rank() == 1) return squeeze(numpy_matmul(expand_dims(a, 0), b), b.rank() == 1 ? -1 : -2);
  return b.rank() == 1 ? squeeze(matmul(a, expand_dims(b, 1)), -1) : matmul(a, b);
}

void check_channels(const Tensor& x) {
  require(x.rank() >= 2, "expected a batch and channels, [N, C, ...], got {}", x);
}

Tensor along(Tensor list, int axis, int rank) {
  while (list.rank() < rank - axis) list = expand_dims(list, -1);
  return list;
}

Tensor flatten_from(const Tensor& x, int axis) {
  if (axis == x.rank() - 1) return x;
  const std::span sizes(x.shape().begin(), x.shape().end());
  return reshape(x,
                 Shape(sizes.first(axis)).with_axis(axis, Shape(sizes.subspan(axis)).elements()));
}

Axes axes_from(int axis, int rank) {
  Axes axes;
  while (axis < rank) axes.push_back(axis++);
  return axes;
}

Tensor split_heads(const Tensor& x, int64_t heads) {
  require(x.rank() == 3 && heads > 0 && x.shape(2) % heads == 0,
          "expected [batch, steps, features] with {} heads, got {}", heads, x);
  return reshape(x, {x.shape(0), x.shape(1), heads, x.shape(2) / heads});
}

Tensor strided_slice(const Tensor& x, int axis, int64_t begin, int64_t count, int64_t step) {
  return slice(x, axis, begin, begin + (count - 1) * step + 1, step);
}

Tensor flip(const Tensor& x, int axis) {
  const int64_t size = x.shape(axis);
  return gather(x, size - 1 - arange(size, DType::int64, x.device()), axis);
}

Tensor repeat(const Tensor& x, int axis, int64_t times) {
  if (times == 1) return x;
  const Tensor copies =
      broadcast_to(expand_dims(x, axis + 1), x.shape().with_axis(axis + 1, times));
  Shape shape = x.shape();
  shape[axis] = Shape{shape[axis], times}.elements();
  return reshape(copies, shape);
}

Tensor pad(const Tensor& x, int axis, int64_t before, int64_t after, const Tensor& fill) {
  constexpr int64_t kLargest = int64_t{1} << 60;
  const int64_t size = x.shape(axis);
  require(std::max(before, after) < kLargest && std::min(before, after) > -kLargest,
          "the padding {} and {} is too large", before, after);
  require(size + before + after >= 0, "the padding removes more than axis {} of {}", axis, x);
  const auto margin = [&](int64_t count) {
    Shape shape = x.shape();
    shape[axis] = std::max<int64_t>(count, 0);
    return broadcast_to(fill, shape);
  };
  const int64_t begin = std::max<int64_t>(-before, 0);
  const int64_t end = size + std::min<int64_t>(after, 0);
  if (end < begin) return margin(size + before + after);
  Tensor kept = end - begin == size ? x : slice(x, axis, begin, end);
  if (before <= 0 && after <= 0) return kept;
  return concat({margin(before), kept, margin(after)}, axis);
}

Tensor pad(const Tensor& x, int axis, int64_t before, int64_t after, double fill) {
  return pad(x, axis, before, after, full({}, fill, x.dtype(), x.device()));
}

Tensor unfold(const Tensor& x, int axis, const WindowAxis& window, double fill) {
  const Tensor indices = expand_dims(arange(window.outputs) * window.stride, 1) +
                         arange(window.taps) * window.dilation;
  const int64_t after = std::max<int64_t>(window.reach() - window.before - x.shape(axis), 0);
  return gather(pad(x, axis, window.before, after, fill), indices.to(x.device()), axis);
}

// A window is cut into pieces of one stride, and piece i of all windows is added at once.
Tensor overlap_add(const Tensor& x, const WindowAxis& window) {
  const int64_t rows = x.shape(0);
  const int64_t count = x.shape(2);
  const int64_t columns = x.shape(3);
  const int64_t pieces = ceil_div(window.span(), window.stride);
  const Tensor dilated = reshape(pad(expand_dims(x, 2), 2, 0, window.dilation - 1),
                                 {rows, window.taps * window.dilation, count, columns});
  const Tensor cut = reshape(pad(dilated, 1, 0, pieces * window.stride - dilated.shape(1)),
                             {rows, pieces, window.stride, count, columns});
  Tensor sum;
  for (int64_t i = 0; i < pieces; ++i) {
    Deadline::check();
    const Tensor piece = pad(swap_axes(index_along(cut, 1, i), 1, 2), 1, i, pieces - 1 - i);
    sum = i == 0 ? piece : sum + piece;
  }
  const int64_t whole = sum.shape(1) * window.stride;
  return pad(reshape(sum, {rows, whole, columns}), 1, -window.before,
             window.outputs + window.before - whole);
}

}  // namespace nestrnn::internal::onnx
