// NumPy-like functions that several families of operators use. Axes are not negative.
#pragma once

#include "core/internal/windows.h"
#include "nestrnn/core/tensor.h"

namespace nestrnn::internal::onnx {

Tensor log1p(const Tensor& x);

/// A list that broadcasts along this axis of a tensor of this rank.
Tensor along(Tensor list, int axis, int rank);

/// With the axes from `axis` on as one.
Tensor merged_from(const Tensor& x, int axis);

/// The axes from `axis` on.
Axes axes_from(int axis, int rank);

/// [B, T, heads * D] as [B, T, heads, D].
Tensor split_heads(const Tensor& x, int64_t heads);

/// A view of `count` indices, which is at least 1, from `begin` on.
Tensor take(const Tensor& x, int axis, int64_t begin, int64_t count = 1, int64_t step = 1);

Tensor flip(const Tensor& x, int axis);

/// Each index along `axis`, so many times in a row.
Tensor repeat(const Tensor& x, int axis, int64_t times);

/// With so many elements of `fill` before and after. A negative number crops, even past the other
/// end.
Tensor pad(const Tensor& x, int axis, int64_t before, int64_t after, const Tensor& fill);
Tensor pad(const Tensor& x, int axis, int64_t before, int64_t after, double fill = 0);

/// The elements of each window, in the place of `axis`, as the two axes [outputs, taps].
Tensor unfold(const Tensor& x, int axis, const WindowAxis& window, double fill);

/// The reverse: [A, taps, windows, B] to [A, outputs, B], where overlapping taps add up.
Tensor overlap_add(const Tensor& x, const WindowAxis& window);

}  // namespace nestrnn::internal::onnx
