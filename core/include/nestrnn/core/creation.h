#pragma once

#include <cstdint>

#include "nestrnn/core/scalar.h"
#include "nestrnn/core/tensor.h"

namespace nestrnn {

/// Every element is `value`. An integer or bool dtype must hold it exactly.
Tensor full(const Shape& shape, Scalar value, DType dtype = DType::float32, Device device = {});
Tensor zeros(const Shape& shape, DType dtype = DType::float32, Device device = {});

/// The same, with the shape, dtype and device of `like`.
Tensor full_like(const Tensor& like, Scalar value);
Tensor zeros_like(const Tensor& like);

/// 0, 1, ..., count - 1.
Tensor arange(int64_t count, DType dtype = DType::int64, Device device = {});

}  // namespace nestrnn
