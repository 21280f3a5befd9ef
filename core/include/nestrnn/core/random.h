#pragma once

#include <cstdint>

#include "nestrnn/core/tensor.h"

namespace nestrnn {

/// Seeded initialisers for weights and states, on the CPU. A seed gives the same sequence with any
/// standard library. Not thread-safe.
class Random {
 public:
  /// A generator of tensors of `dtype`, which must be a floating-point type.
  explicit Random(uint64_t seed, DType dtype = DType::float32);

  /// Values drawn uniformly between `low` and `high`. Throws if `low` is above `high`.
  Tensor uniform(const Shape& shape, double low = 0, double high = 1);

  /// Values drawn from a normal distribution. Throws if `stddev` is negative.
  Tensor normal(const Shape& shape, double mean = 0, double stddev = 1);

  /// A matrix drawn uniformly from within sqrt(6 / (rows + columns)) of zero.
  Tensor glorot_uniform(int64_t rows, int64_t columns);

  /// A matrix whose rows or columns, whichever are fewer, are orthonormal.
  Tensor orthogonal(int64_t rows, int64_t columns);

 private:
  double next_unit();
  Tensor standard_normal(const Shape& shape);

  uint64_t state_;
  DType dtype_;
};

}  // namespace nestrnn
