#pragma once

#include "core/internal/backend.h"
#include "core/internal/functions.h"

namespace nestrnn::internal {

/// The sum, min or max over the middle axis of x [outer, size, inner]. A result's bits do not
/// depend on `outer` or `inner`.
void vector_reduce(ReduceOp op, const float* x, AxisSplit axis, float* out);

}  // namespace nestrnn::internal
