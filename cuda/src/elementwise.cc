#include "cuda/src/kernels/elementwise.h"

#include "core/internal/tensor_access.h"
#include "cuda/src/cuda_backend.h"

namespace nestrnn::internal::cuda {
namespace {

template <class... Tensors>
Operands<sizeof...(Tensors)> operands(const Tensor& out, const Tensors&... tensors) {
  return {out.size(), make_walk<sizeof...(Tensors)>(out.shape(), {&tensors...}), {raw(tensors)...}};
}

}  // namespace

void CudaBackend::copy(const Tensor& from, const Tensor& to) const {
  stream()->launch(copy_kernel(from.dtype(), to.dtype()), shape_for(to.size()),
                   {operands(to, from, to), raw(to), from.dtype(), to.dtype()});
}

void CudaBackend::fill(uint64_t bits, const Tensor& out) const {
  stream()->launch(fill_kernel(out.dtype()), shape_for(out.size()), {out.size(), bits, raw(out)});
}

void CudaBackend::unary(Unary function, const Tensor& x, const Tensor& out) const {
  stream()->launch(unary_kernel(x.dtype()), shape_for(out.size()),
                   {operands(out, x), function, raw(out)});
}

void CudaBackend::binary(BinaryOp op, const Tensor& a, const Tensor& b, const Tensor& out) const {
  stream()->launch(binary_kernel(a.dtype()), shape_for(out.size()),
                   {operands(out, a, b), op, raw(out)});
}

void CudaBackend::select(const Tensor& condition, const Tensor& x, const Tensor& y,
                         const Tensor& out) const {
  stream()->launch(select_kernel(out.dtype()), shape_for(out.size()),
                   {operands(out, condition, x, y), raw(out)});
}

}  // namespace nestrnn::internal::cuda
