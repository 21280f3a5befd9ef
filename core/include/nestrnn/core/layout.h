// Ops that rearrange elements of any dtype. A negative axis counts from the end.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <vector>

#include "nestrnn/core/tensor.h"

namespace nestrnn {

/// The same elements in another shape. One size may be -1, to be inferred. The result is a view if
/// the layout allows, and otherwise a copy.
Tensor reshape(const Tensor& x, const Shape& shape);

/// A view with an axis of size 1 inserted at `axis`.
Tensor expand_dims(const Tensor& x, int axis);

/// A view without `axis`, which must have size 1.
Tensor squeeze(const Tensor& x, int axis);

/// A view whose axis i is axis `order[i]` of x. With no order, the axes are reversed.
Tensor transpose(const Tensor& x, const Axes& order = {});

/// A view that repeats x as NumPy's broadcasting does.
Tensor broadcast_to(const Tensor& x, const Shape& shape);

/// A view of the indices begin, begin + step, ... before `end` along `axis`. Negative bounds count
/// from the end; bounds outside the axis are an error. The step is positive.
Tensor slice(const Tensor& x, int axis, int64_t begin, int64_t end, int64_t step = 1);

/// Views of consecutive parts with these sizes, which add up to that of `axis`.
std::vector<Tensor> split(const Tensor& x, const std::vector<int64_t>& sizes, int axis);

/// A view for each index along `axis`, without that axis.
std::vector<Tensor> unstack(const Tensor& x, int axis = 0);

namespace detail {
void split_evenly(const Tensor& x, int axis, std::span<Tensor> parts);
}

/// Views of N equal parts: `auto [i, f, g, o] = split<4>(gates, 1);`.
template <size_t N>
  requires(N > 0)
std::array<Tensor, N> split(const Tensor& x, int axis) {
  std::array<Tensor, N> parts;
  detail::split_evenly(x, axis, parts);
  return parts;
}

/// Joins tensors along an existing axis. Their other sizes, dtype and device must match.
Tensor concat(std::span<const Tensor> parts, int axis);

/// `concat` of a braced list: `concat({a, b}, 1)`.
inline Tensor concat(std::initializer_list<Tensor> parts, int axis) {
  return concat(std::span(parts.begin(), parts.size()), axis);
}

/// Joins tensors of one shape along a new axis.
Tensor stack(std::span<const Tensor> parts, int axis = 0);

/// `stack` of a braced list: `stack({a, b})`.
inline Tensor stack(std::initializer_list<Tensor> parts, int axis = 0) {
  return stack(std::span(parts.begin(), parts.size()), axis);
}

/// Repeats x `multiples[i]` times along each axis i.
Tensor tile(const Tensor& x, const Shape& multiples);

/// The slices of x at `indices` along `axis`, as NumPy's `take`: the shape of `indices` replaces
/// that axis. Indices are int32 or int64, from 0 to size - 1; any other is an error.
Tensor gather(const Tensor& x, const Tensor& indices, int axis = 0);

/// Options of `reverse_sequence`.
struct ReverseSequenceOptions {
  int time_axis = 0;   ///< The axis to reverse.
  int batch_axis = 1;  ///< The axis that `lengths` indexes.
};

/// Reverses the first `lengths[b]` steps of each row b, and leaves its other steps in place.
Tensor reverse_sequence(const Tensor& x, const Tensor& lengths,
                        const ReverseSequenceOptions& options = {});

}  // namespace nestrnn
