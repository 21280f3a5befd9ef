#pragma once

#include <cstdint>

#include "nestrnn/core/scalar.h"
#include "nestrnn/core/tensor.h"

namespace nestrnn {

/// A tensor filled with `value`. Throws if an integer or bool dtype can't hold the value exactly.
Tensor full(const Shape& shape, Scalar value, DType dtype = DType::float32, Device device = {});

/// A tensor filled with zeros.
Tensor zeros(const Shape& shape, DType dtype = DType::float32, Device device = {});

/// A tensor filled with `value`, with the shape, dtype and device of `like`.
Tensor full_like(const Tensor& like, Scalar value);

/// A tensor of zeros, with the shape, dtype and device of `like`.
Tensor zeros_like(const Tensor& like);

/// 0, 1, ..., count - 1.
Tensor arange(int64_t count, DType dtype = DType::int64, Device device = {});

}  // namespace nestrnn
