#include "nestrnn/core/random.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include <Eigen/Core>

#include "core/internal/check.h"
#include "nestrnn/core/ops.h"

namespace nestrnn {

using internal::require;

Random::Random(uint64_t seed, DType dtype) : state_(seed), dtype_(dtype) {
  require(is_floating(dtype), "Random: expected a floating-point dtype, got {}", dtype);
}

// SplitMix64, since the standard's distributions differ from one library to the next.
double Random::next_unit() {
  uint64_t bits = state_ += 0x9e3779b97f4a7c15;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return static_cast<double>((bits ^ (bits >> 31)) >> 11) * 0x1p-53;
}

Tensor Random::standard_normal(const Shape& shape) {
  Tensor result = Tensor::empty(shape, DType::float64);
  for (double& value : result.mutable_data<double>()) {
    const double radius = std::sqrt(-2 * std::log(1 - next_unit()));
    value = radius * std::cos(2 * std::numbers::pi * next_unit());
  }
  return result;
}

Tensor Random::uniform(const Shape& shape, double low, double high) {
  require(low <= high, "uniform: expected low <= high, got {} and {}", low, high);
  Tensor result = Tensor::empty(shape, DType::float64);
  for (double& value : result.mutable_data<double>()) value = low + (high - low) * next_unit();
  return cast(result, dtype_);
}

Tensor Random::normal(const Shape& shape, double mean, double stddev) {
  require(stddev >= 0, "normal: expected a stddev of 0 or more, got {}", stddev);
  return cast(standard_normal(shape) * stddev + mean, dtype_);
}

Tensor Random::glorot_uniform(int64_t rows, int64_t columns) {
  const double fan = static_cast<double>(rows) + static_cast<double>(columns);
  const double limit = std::sqrt(6 / std::max(fan, 1.0));
  return uniform({rows, columns}, -limit, limit);
}

Tensor Random::orthogonal(int64_t rows, int64_t columns) {
  const auto [count, length] = std::minmax(rows, columns);
  Tensor result = standard_normal({count, length});
  Eigen::Map<Eigen::MatrixXd> basis(result.mutable_data<double>().data(), length, count);
  for (int64_t i = 0; i < count; ++i) {
    // Gram-Schmidt; the second pass removes what rounding left of the earlier vectors.
    for (int pass = 0; pass < 2; ++pass) {
      for (int64_t j = 0; j < i; ++j) basis.col(i) -= basis.col(j).dot(basis.col(i)) * basis.col(j);
    }
    basis.col(i).normalize();
  }
  return cast(rows <= columns ? result : transpose(result), dtype_).contiguous();
}

}  // namespace nestrnn
