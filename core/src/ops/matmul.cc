#include "core/internal/backend.h"
#include "core/internal/budgets.h"
#include "core/internal/row_ops.h"
#include "core/internal/trace.h"
#include "core/src/ops/rules.h"
#include "nestrnn/core/ops.h"

namespace nestrnn {

using namespace internal;

namespace {

constexpr int64_t kFewColumns = 16;

Shape leading_axes(const Tensor& x) { return x.shape().without_axis(-1).without_axis(-1); }

Shape with_matrix(Shape leading, int64_t rows, int64_t columns) {
  leading.push_back(rows);
  leading.push_back(columns);
  return leading;
}

// [count, rows, columns] in a layout that the back end takes: a view, if possible.
Tensor as_matrices(const Tensor& x, const Shape& leading) {
  const int64_t rows = x.shape(-2);
  const int64_t columns = x.shape(-1);
  const Tensor all = broadcast_to(x, with_matrix(leading, rows, columns));
  Tensor matrices = reshape(all, {leading.elements(), rows, columns});
  const Strides& strides = matrices.strides();
  const bool row_major = strides[2] == 1 && strides[1] >= columns;
  const bool column_major = strides[1] == 1 && strides[2] >= rows;
  return row_major || column_major ? matrices : matrices.clone();
}

Tensor matrix_transpose(const Tensor& x) { return swap_axes(x, -2, -1); }

Results matmul_gradient(const Backward& b) {
  const Tensor& g = b.gradient();
  // As in `chain_rule`: a NaN or infinity in a row or column that got no gradient is ignored.
  const auto factor = [&](const Tensor& x, int axis) {
    return matrix_transpose(
        where(logical_or(reduce_any(not_equal(g, 0), {{axis}, true}), equal(x * 0, 0)), x, 0));
  };
  return {b.wants(0) ? matmul(g, factor(b.in[1], -2)) : Tensor(),
          b.wants(1) ? matmul(factor(b.in[0], -1), g) : Tensor()};
}

}  // namespace

Tensor matmul(const Tensor& a, const Tensor& b) {
  check_input("matmul", a, AllowedTypes::floats);
  check_same_dtype_and_device("matmul", a, b);
  require(a.rank() >= 2 && b.rank() >= 2 && a.shape(-1) == b.shape(-2),
          "matmul: expected [..., M, K] and [..., K, N], got {} and {}", a, b);
  const Shape leading = broadcast_shapes("matmul", leading_axes(a), leading_axes(b));
  const Shape shape = with_matrix(leading, a.shape(-2), b.shape(-1));
  if (a.size() == 0 || b.size() == 0) return zeros(shape, a.dtype(), a.device());
  // One tall product beats many short or narrow ones that share their weights.
  if (a.rank() > 2 && b.rank() == 2)
    return reshape(matmul(reshape(a, {-1, a.shape(-1)}), b), shape);

  if (a.rank() == 2 && b.rank() > 2 && b.shape(-1) < kFewColumns)
    return matrix_transpose(matmul(matrix_transpose(b), matrix_transpose(a))).contiguous();
  if (is_traced(a) || is_traced(b)) [[unlikely]] {
    return trace_one(broadcasting({
                         .name = "matmul",
                         .run = [](Inputs in) { return matmul(in[0], in[1]); },
                         .gradient = matmul_gradient,
                         .keeps = Keeps::inputs,
                         .primitive = primitive::MatMul{},
                         .result = TensorSpec(shape, a.dtype()),
                     }),
                     {a, b});
  }
  WorkBudget::spend(static_cast<double>(shape.elements()) * static_cast<double>(a.shape(-1)));
  const Tensor out =
      Tensor::empty({leading.elements(), shape[-2], shape[-1]}, a.dtype(), a.device());
  backend_of(out).matmul(as_matrices(a, leading), as_matrices(b, leading), out);
  return reshape(out, shape);
}

}  // namespace nestrnn
