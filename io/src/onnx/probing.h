// Which axis of a graph is its batch or its time is nowhere written down, and names of axes promise
// nothing. So the graph is tried on random values.
#pragma once

#include "nestrnn/core/ops.h"
#include "nestrnn/core/random.h"

namespace nestrnn::internal::onnx {

/// Positive floats, which logarithms and roots take; or else zeros and ones.
inline Tensor random_input(Random& random, const Shape& shape, DType dtype) {
  return cast(random.uniform(shape, 0.1, is_floating(dtype) ? 1 : 1.9), dtype);
}

/// NaN agrees with nothing, since it would hide a difference.
inline bool agree(const Tensor& a, const Tensor& b, double tolerance) {
  if (a.shape() != b.shape()) return false;
  const Tensor x = cast(a, DType::float64);
  const Tensor y = cast(b, DType::float64);
  const Tensor is_near = less(abs(x - y), tolerance * (1 + minimum(abs(x), abs(y))));
  return reduce_all(logical_or(equal(x, y), is_near)).item<bool>();
}

}  // namespace nestrnn::internal::onnx
