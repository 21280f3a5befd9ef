// How a layer holds its weights on a GPU.
#pragma once

#include "core/internal/check.h"
#include "nestrnn/core/ops.h"
#include "nestrnn/core/precision.h"

namespace nestrnn::internal::cuda {

/// The weight as a layer stores it: contiguous, and float16 if that is the precision. cuBLAS can't
/// multiply float16 by float32, so each call casts it back. An undefined tensor stays undefined.
inline Tensor to_storage(const Tensor& weight, Precision precision) {
  if (!weight.defined()) return weight;
  if (precision != Precision::float16) return weight.contiguous();
  const auto largest = reduce_max(abs(weight)).item<float>();
  require(largest <= 65504, "float16 can't hold a weight of {}", largest);
  return cast(weight, DType::float16).contiguous();
}

inline Tensor to_float32(const Tensor& weight) {
  return weight.defined() ? cast(weight, DType::float32) : weight;
}

}  // namespace nestrnn::internal::cuda
