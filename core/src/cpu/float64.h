// The float64 kernels. They are the reference for the tuned float32 ones.
#pragma once

#include <cstdint>

#include "nestrnn/core/tensor.h"

namespace nestrnn::internal {

/// As `Backend::matmul`.
void float64_matmul(const Tensor& a, const Tensor& b, const Tensor& out);

/// Softmax and layer norm round as the compositions in vector_math.h do.
void float64_softmax(const double* x, bool logarithm, double* out, int64_t count);

/// `scale` and `offset` may be null.
void float64_layer_norm(const double* x, const double* scale, const double* offset, double epsilon,
                        double* out, int64_t count);

}  // namespace nestrnn::internal
