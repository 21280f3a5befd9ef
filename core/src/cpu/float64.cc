#include "core/src/cpu/float64.h"

#include <cmath>

#include <Eigen/Core>

#include "core/internal/row_ops.h"
#include "core/internal/tensor_access.h"

namespace nestrnn::internal {
namespace {

using Matrix = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
using Input = Eigen::Map<const Eigen::ArrayXd>;
using Output = Eigen::Map<Eigen::ArrayXd>;

auto map_matrix(const Tensor& matrix) {
  return Eigen::Map<const Matrix>(raw<double>(matrix), matrix.shape(0), matrix.shape(1));
}

}  // namespace

void float64_matmul(const Tensor& a, const Tensor& b, const Tensor& out) {
  const int64_t rows = out.shape(1);
  const int64_t columns = out.shape(2);
  for (int64_t i = 0; i < out.shape(0); ++i) {
    const Tensor left = index_along(a, 0, i).contiguous();
    const Tensor right = index_along(b, 0, i);
    Eigen::Map<Matrix> result(raw<double>(out) + i * rows * columns, rows, columns);
    if (const Tensor flipped = swap_axes(right, 0, 1); flipped.is_contiguous()) {
      result.noalias() = map_matrix(left) * map_matrix(flipped).transpose();
    } else {
      result.noalias() = map_matrix(left) * map_matrix(right.contiguous());
    }
  }
}

void float64_softmax(const double* x, bool logarithm, double* out, int64_t count) {
  const auto shifted = Input(x, count) - Input(x, count).maxCoeff();
  Output result(out, count);
  // Eigen's own exp does not reach 0, which a masked score must.
  result = shifted.unaryExpr([](double value) { return std::exp(value); });
  const double total = result.sum();
  if (logarithm) {
    result = shifted - std::log(total);
  } else {
    result /= total;
  }
}

void float64_layer_norm(const double* x, const double* scale, const double* offset, double epsilon,
                        double* out, int64_t count) {
  Output result(out, count);
  result = Input(x, count) - Input(x, count).mean();
  result /= std::sqrt(result.square().mean() + epsilon);
  if (scale != nullptr) result *= Input(scale, count);
  if (offset != nullptr) result += Input(offset, count);
}

}  // namespace nestrnn::internal
