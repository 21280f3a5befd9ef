#include <algorithm>

#include "core/internal/dispatch.h"
#include "core/internal/tensor_access.h"
#include "core/src/cpu/cpu_backend.h"

namespace nestrnn::internal {

void CpuBackend::cumsum(const Tensor& x, AxisSplit axis, const Tensor& out) const {
  visit_number(out.dtype(), [&]<class T>(T) {
    const int64_t block = axis.size * axis.inner;
    for (int64_t outer = 0; outer < axis.outer; ++outer) {
      const T* from = raw<T>(x) + outer * block;
      T* to = raw<T>(out) + outer * block;
      std::copy_n(from, axis.inner, to);
      for (int64_t i = axis.inner; i < block; ++i)
        to[i] = combine(BinaryOp::add, to[i - axis.inner], from[i]);
    }
  });
}

}  // namespace nestrnn::internal
