// How a layer holds its weights on a GPU.
#pragma once

#include "core/internal/check.h"
#include "nestrnn/core/ops.h"
#include "nestrnn/core/precision.h"

namespace nestrnn::internal::cuda {

/// Contiguous, and as halves for float16. cuBLAS can't multiply those by float32, so they are
/// widened for each call. An undefined tensor stays so.
inline Tensor stored(const Tensor& weight, Precision precision) {
  if (!weight.defined()) return weight;
  if (precision != Precision::float16) return weight.contiguous();
  const auto largest = reduce_max(abs(weight)).item<float>();
  require(largest <= 65504, "float16 can't hold a weight of {}", largest);
  return cast(weight, DType::float16).contiguous();
}

inline Tensor widened(const Tensor& weight) {
  return weight.defined() ? cast(weight, DType::float32) : weight;
}

}  // namespace nestrnn::internal::cuda
