// Ops that imported graphs need, and that are not public.
#pragma once

#include <cstdint>
#include <optional>

#include "core/internal/functions.h"
#include "nestrnn/core/tensor.h"

namespace nestrnn::internal {

Tensor erf(const Tensor& x);
Tensor softplus(const Tensor& x);
Tensor elu(const Tensor& x, double alpha);

/// x, times `slope` where x is negative.
Tensor leaky_relu(const Tensor& x, const Tensor& slope);

/// The rest have CPU kernels alone, and no gradients.

/// Multiplies along one axis, which stays with size 1.
Tensor reduce_product(const Tensor& x, int axis);

/// Writes block i of `blocks` [N, ...] to the elements of `target` from `offsets[i]` on, in order,
/// or combines it with them. The caller alone holds `target`, and has checked the offsets.
void write_blocks(const Tensor& target, std::span<const int64_t> offsets, const Tensor& blocks,
                  std::optional<BinaryOp> combination);

}  // namespace nestrnn::internal
