// The float32 ops that are worth vectorising, on runs of adjacent elements.
#pragma once

#include <cstdint>

#include "core/internal/functions.h"

namespace nestrnn::internal {

/// Each says whether it has a kernel for the op, and does nothing if not.
bool vector_unary(Unary function, const float* x, float* out, int64_t count);

/// An operand with a step of 0 is one value; the other step that is taken is 1.
bool vector_binary(BinaryOp op, const float* a, int64_t a_step, const float* b, int64_t b_step,
                   float* out, int64_t count);

void vector_softmax(const float* x, bool logarithm, float* out, int64_t count);

/// `scale` and `offset` may be null.
void vector_layer_norm(const float* x, const float* scale, const float* offset, float epsilon,
                       float* out, int64_t count);

}  // namespace nestrnn::internal
