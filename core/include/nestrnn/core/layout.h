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

/// One size may be -1, to be inferred. A view wherever the layout allows.
Tensor reshape(const Tensor& x, const Shape& shape);

/// Adds or removes an axis of size 1, as a view.
Tensor expand_dims(const Tensor& x, int axis);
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

/// Joins tensors along an axis that they have.
Tensor concat(std::span<const Tensor> parts, int axis);
inline Tensor concat(std::initializer_list<Tensor> parts, int axis) {
  return concat(std::span(parts.begin(), parts.size()), axis);
}

/// Joins tensors of one shape along a new axis.
Tensor stack(std::span<const Tensor> parts, int axis = 0);
inline Tensor stack(std::initializer_list<Tensor> parts, int axis = 0) {
  return stack(std::span(parts.begin(), parts.size()), axis);
}

/// Repeats x `multiples[i]` times along each axis i.
Tensor tile(const Tensor& x, const Shape& multiples);

/// Picks along `axis`, whose place in the shape is taken by the shape of `indices`. These are
/// int32 or int64, from 0 to the axis's size less one.
Tensor gather(const Tensor& x, const Tensor& indices, int axis = 0);

struct ReverseSequenceOptions {
  int time_axis = 0;
  int batch_axis = 1;
};

/// Reverses the first `lengths[b]` steps of each row b, and leaves its other steps in place.
Tensor reverse_sequence(const Tensor& x, const Tensor& lengths,
                        const ReverseSequenceOptions& options = {});

}  // namespace nestrnn
