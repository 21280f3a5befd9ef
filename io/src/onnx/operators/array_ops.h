// NumPy-like functions that several families of operators use. Axes are not negative.
#pragma once

#include "core/internal/windows.h"
#include "nestrnn/core/tensor.h"

namespace nestrnn::internal::onnx {

Tensor log1p(const Tensor& x);

/// matmul with NumPy's rule for vectors: a vector gains an axis, which the result loses again.
Tensor numpy_matmul(const Tensor& a, const Tensor& b);

/// Throws unless x is [N, C, ...].
void check_channels(const Tensor& x);

/// Reshapes a vector so that it broadcasts along `axis` of a tensor of this rank.
Tensor along(Tensor list, int axis, int rank);

/// Flattens the axes from `axis` on into one axis.
Tensor flatten_from(const Tensor& x, int axis);

/// The axes from `axis` on.
Axes axes_from(int axis, int rank);

/// [B, T, heads * D] as [B, T, heads, D].
Tensor split_heads(const Tensor& x, int64_t heads);

/// A view of `count` indices along `axis`, from `begin` on, `step` apart. `count` is at least 1.
Tensor strided_slice(const Tensor& x, int axis, int64_t begin, int64_t count = 1, int64_t step = 1);

Tensor flip(const Tensor& x, int axis);

/// Repeats each index along `axis` `times` times, as numpy.repeat does.
Tensor repeat(const Tensor& x, int axis, int64_t times);

/// Adds `before` and `after` elements of `fill` along `axis`. A negative count crops, even past the
/// other end.
Tensor pad(const Tensor& x, int axis, int64_t before, int64_t after, const Tensor& fill);
Tensor pad(const Tensor& x, int axis, int64_t before, int64_t after, double fill = 0);

/// Replaces `axis` with the two axes [outputs, taps], which hold the elements of each window.
Tensor unfold(const Tensor& x, int axis, const WindowAxis& window, double fill);

/// The reverse of `unfold`: [A, taps, windows, B] to [A, outputs, B], where overlapping taps add
/// up.
Tensor overlap_add(const Tensor& x, const WindowAxis& window);

}  // namespace nestrnn::internal::onnx
