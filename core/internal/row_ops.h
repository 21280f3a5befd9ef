// Ops on the rows of many tensors at once. The caller has checked shapes, dtypes and devices, so
// that its errors can name a path in a nest. `out[i]` receives the result for `in[i]`.
#pragma once

#include <cstdint>
#include <span>

#include "nestrnn/core/tensor.h"

namespace nestrnn::internal {

/// Output row b comes from `in` where `condition[b]`, and otherwise from `other`. An undefined
/// tensor in `other` stands for zeros.
void select_rows(const Tensor& condition, std::span<const Tensor> in, std::span<const Tensor> other,
                 std::span<Tensor> out);

void gather_along(const Tensor& indices, int axis, std::span<const Tensor> in,
                  std::span<Tensor> out);

/// The gradient of gather: zeros of `shape`, plus each slice of `values` at its index.
Tensor scatter_add(const Tensor& values, const Tensor& indices, int axis, const Shape& shape);

/// Contiguous copies with axes 0 and 1 exchanged.
void swap_leading_axes(std::span<const Tensor> in, std::span<Tensor> out);

/// `reverse_sequence` on tensors [T, B, ...].
void reverse_steps(const Tensor& lengths, std::span<const Tensor> in, std::span<Tensor> out);

/// A view with axes of size 1 added at the end, so that a mask of rows broadcasts over `like`.
Tensor expand_to_rank_of(Tensor mask, const Tensor& like);

/// A view of `x` with two axes exchanged.
Tensor swap_axes(const Tensor& x, int a, int b);

/// [A, B, ...] as [A * B, ...].
Tensor merge_leading_axes(const Tensor& x);

/// A view of one index along `axis`, without that axis. Both are in range.
Tensor index_along(const Tensor& x, int axis, int64_t index);

/// Throws unless `lengths` is int32 or int64 [batch].
void check_lengths(const Tensor& lengths, int64_t batch);

/// Throws unless the length of this row is from 0 to `steps`.
void check_length(int64_t length, int64_t row, int64_t steps);

}  // namespace nestrnn::internal
