// Casts arrays of 16-bit floats to and from float32, for the inputs and outputs of graphs in half
// precision.
#pragma once

#include <cstdint>

#include "nestrnn/core/dtype.h"

namespace nestrnn::internal {

/// `dtype` is float16 or bfloat16. Narrowing rounds to the nearest, and to even at a tie.
void widen_halves(DType dtype, const uint16_t* from, float* to, int64_t count);
void narrow_to_halves(DType dtype, const float* from, uint16_t* to, int64_t count);

}  // namespace nestrnn::internal
