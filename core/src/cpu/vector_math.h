// The float32 ops that are worth vectorising, on runs of adjacent elements.
#pragma once

#include <cstdint>

#include "core/internal/functions.h"

namespace nestrnn::internal {

void vector_unary(Unary function, const float* x, float* out, int64_t count);

/// For every op but mod and the comparisons. The steps may be any, but 0 and 1 are the fast ones.
void vector_binary(BinaryOp op, const float* a, int64_t a_step, const float* b, int64_t b_step,
                   float* out, int64_t count);

// Compiled plans expand the next two into ops, so each must be bit-identical to its formula. `out`
// does not overlap `x`.

/// With e = exp(x - max(x)): e / sum(e), or for the logarithm (x - max(x)) - log(sum(e)).
void vector_softmax(const float* x, bool logarithm, float* out, int64_t count);

/// With c = x - mean(x): c * (1 / sqrt(mean(c * c) + epsilon)) * scale + offset. `scale` and
/// `offset` may be null.
void vector_layer_norm(const float* x, const float* scale, const float* offset, float epsilon,
                       float* out, int64_t count);

}  // namespace nestrnn::internal
