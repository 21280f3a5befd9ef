// Checks on the weights that a cell or layer is built from.
#pragma once

#include <string_view>

#include "core/internal/backend.h"
#include "core/internal/check.h"
#include "core/internal/tensor_access.h"
#include "nestrnn/core/precision.h"

namespace nestrnn::internal {

inline void check_float_matrix(std::string_view role, const Tensor& weight) {
  require(weight.defined() && weight.rank() == 2 &&
              (weight.dtype() == DType::float32 || weight.dtype() == DType::float64),
          "{}: expected a float32 or float64 matrix, got {}", role, weight);
}

/// Copies a weight that borrows the host's memory, so that a cell doesn't change with that memory.
inline Tensor owned(const Tensor& weight) {
  return weight.defined() && is_borrowed(weight) ? weight.clone() : weight;
}

/// Throws unless `weight` has this shape, and the dtype and device of `like`. With `rejects_empty`,
/// it must also have at least one element.
inline void check_weight(std::string_view role, const Tensor& weight, const Shape& shape,
                         const Tensor& like, bool rejects_empty = false) {
  const TensorSpec expected(shape, like.dtype());
  require(expected.accepts(weight) && (!rejects_empty || weight.size() > 0),
          "{}: expected {}, got {}", role, expected, weight);
  require(weight.device() == like.device(), "{}: expected a tensor on {}, got {}", role,
          like.device(), weight);
}

inline void check_precision(Precision precision, const Tensor& weight) {
  if (precision != Precision::float32 && weight.dtype() != DType::float32)
    fail(ErrorCode::unsupported, "a smaller precision is for float32 weights, got {}", weight);
  check_precision(precision, weight.device());
}

}  // namespace nestrnn::internal
