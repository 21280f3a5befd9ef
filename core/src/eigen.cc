#include "nestrnn/core/eigen.h"

#include "core/internal/check.h"
#include "core/internal/tensor_access.h"

namespace nestrnn {

const void* detail::matrix_start(const Tensor& matrix, DType dtype) {
  internal::require(matrix.rank() == 2 && matrix.dtype() == dtype && matrix.device().is_cpu(),
                    "to_eigen: expected {}[?,?] on the CPU, got {}", dtype, matrix);
  return internal::raw(matrix);
}

}  // namespace nestrnn
