#include "cuda/src/kernels/lines.h"

#include "core/internal/check.h"
#include "core/internal/primitives.h"
#include "core/internal/tensor_access.h"
#include "cuda/src/cuda_backend.h"

namespace nestrnn::internal::cuda {

void CudaBackend::cumsum(const Tensor& x, AxisSplit axis, const Tensor& out) const {
  const int64_t lines = axis.outer * axis.inner;
  stream()->launch(cumsum_kernel(x.dtype()), shape_for(lines),
                   {raw(x), lines, axis.size, axis.inner, raw(out)});
}

void CudaBackend::scatter(const Tensor& indices, const Tensor& updates,
                          std::optional<BinaryOp> reduction, const Tensor& out) const {
  const int64_t count = indices.shape(0);
  const int64_t width = updates.size() / count;
  const StreamLock lock = stream();
  lock->launch(scatter_kernel(out.dtype()), shape_for(width),
               {raw<int64_t>(indices), raw(updates), count, out.size() / width, width,
                indices.size() / count, reduction.has_value(), reduction.value_or(BinaryOp::add),
                raw(out), lock->status()});
}

void CudaBackend::dft(const Tensor& x, const primitive::Dft& op, const Tensor& out) const {
  constexpr int64_t kMaxLength = 1 << 16;  // the work grows with the square
  if (op.length > kMaxLength)
    fail(ErrorCode::limit_exceeded, "dft: on a GPU the length is at most {}, got {}", kMaxLength,
         op.length);
  const auto [outer, size, rest] = split_at(x.shape(), op.axis);
  const int64_t parts = x.shape(-2);
  const int64_t lanes = x.shape(-1);
  stream()->launch(dft_kernel(x.dtype()), shape_for(out.size() / out.shape(-2)),
                   {raw(x), outer, size, rest / (parts * lanes), parts, lanes, op.length,
                    out.shape(op.axis), out.shape(-2), op.is_inverse, raw(out)});
}

}  // namespace nestrnn::internal::cuda
