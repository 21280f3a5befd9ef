// Stands in for CUDA's header of this name.
#pragma once

#include <Eigen/Core>

// NOLINTBEGIN: the names are CUDA's.
using __nv_bfloat16 = Eigen::bfloat16;
inline __nv_bfloat16 __float2bfloat16_rn(float x) { return __nv_bfloat16(x); }
inline float __bfloat162float(__nv_bfloat16 x) { return static_cast<float>(x); }
// NOLINTEND
