// Stands in for CUDA's header of this name.
#pragma once

#include <Eigen/Core>

// NOLINTBEGIN: the names are CUDA's.
using __half = Eigen::half;
inline __half __float2half_rn(float x) { return __half(x); }
inline float __half2float(__half x) { return static_cast<float>(x); }
// NOLINTEND
