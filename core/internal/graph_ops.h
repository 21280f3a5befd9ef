// Ops that imported graphs need, and that are not public.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "core/internal/functions.h"
#include "nestrnn/core/tensor.h"

namespace nestrnn::internal {

Tensor erf(const Tensor& x);
Tensor softplus(const Tensor& x);
Tensor swish(const Tensor& x);
Tensor elu(const Tensor& x, double alpha);

/// x, times `slope` where x is negative.
Tensor leaky_relu(const Tensor& x, const Tensor& slope);

/// Writes block i of `blocks` [N, ...] to the elements of `target` from `offsets[i]` on, in order,
/// or combines it with them. The caller alone holds `target`, and has checked the offsets.
/// It has a CPU kernel alone, and no gradient.
void write_blocks(const Tensor& target, std::span<const int64_t> offsets, const Tensor& blocks,
                  std::optional<BinaryOp> combination);

}  // namespace nestrnn::internal
