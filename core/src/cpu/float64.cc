#include "core/src/cpu/float64.h"

#include <cmath>

#include <Eigen/Core>

#include "core/internal/budgets.h"
#include "core/internal/row_ops.h"
#include "core/internal/tensor_access.h"
#include "core/src/cpu/sums.h"

namespace nestrnn::internal {
namespace {

using Matrix = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

auto map_matrix(const Tensor& matrix) {
  return Eigen::Map<const Matrix>(raw<double>(matrix), matrix.shape(0), matrix.shape(1));
}

}  // namespace

void float64_matmul(const Tensor& a, const Tensor& b, const Tensor& out) {
  const int64_t rows = out.shape(1);
  const int64_t columns = out.shape(2);
  for (int64_t i = 0; i < out.shape(0); ++i) {
    const Tensor left = index_along(a, 0, i).contiguous();
    // Eigen's summation order depends on the layout, and results must not. So b is always copied to
    // [outputs, inputs], the layout of a layer's weights.
    const Tensor transposed = swap_axes(index_along(b, 0, i), 0, 1).contiguous();
    Eigen::Map<Matrix> result(raw<double>(out) + i * rows * columns, rows, columns);
    for_row_blocks(rows, transposed.size(), [&](int64_t first, int64_t count) {
      result.middleRows(first, count).noalias() =
          map_matrix(left).middleRows(first, count) * map_matrix(transposed).transpose();
    });
  }
}

void float64_softmax(const double* x, bool logarithm, double* out, int64_t count) {
  double top = x[0];
  for (int64_t i = 1; i < count; ++i) top = combine(BinaryOp::maximum, top, x[i]);
  for (int64_t i = 0; i < count; ++i) out[i] = std::exp(x[i] - top);
  const double total = sum_adjacent(out, count);
  if (logarithm) {
    const double shift = std::log(total);
    for (int64_t i = 0; i < count; ++i) out[i] = (x[i] - top) - shift;
  } else {
    for (int64_t i = 0; i < count; ++i) out[i] /= total;
  }
}

void float64_layer_norm(const double* x, const double* scale, const double* offset, double epsilon,
                        double* out, int64_t count) {
  const auto n = static_cast<double>(count);
  const double mean = sum_adjacent(x, count) / n;
  for (int64_t i = 0; i < count; ++i) out[i] = (x[i] - mean) * (x[i] - mean);
  const double factor = 1 / std::sqrt(sum_adjacent(out, count) / n + epsilon);
  for (int64_t i = 0; i < count; ++i) {
    out[i] = (x[i] - mean) * factor;
    if (scale != nullptr) out[i] *= scale[i];
    if (offset != nullptr) out[i] += offset[i];
  }
}

}  // namespace nestrnn::internal
