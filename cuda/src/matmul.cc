#include "core/internal/tensor_access.h"
#include "cuda/src/cuda_backend.h"

namespace nestrnn::internal::cuda {
namespace {

Matrices matrices_of(const Tensor& x) {
  const Strides& strides = x.strides();
  const bool row_major = strides[2] == 1 && strides[1] >= x.shape(2);
  return {raw(x), strides[row_major ? 1 : 2], !row_major, strides[0]};
}

class CudaLinear final : public PackedLinear {
 public:
  CudaLinear(const CudaBackend& backend, const Tensor& weight, Tensor bias)
      : backend_(backend), weight_(weight.contiguous()), bias_(std::move(bias)) {}

  void run(const Tensor& x, const Tensor& y) const override {
    const int64_t outputs = weight_.shape(0);
    const int64_t inputs = weight_.shape(1);
    if (bias_.defined()) backend_.copy(bias_, y);
    backend_.stream()->multiply({x.size() / inputs,
                                 outputs,
                                 inputs,
                                 {raw(x), inputs},
                                 {raw(weight_), inputs, true},
                                 raw(y),
                                 outputs,
                                 bias_.defined()});
  }

 private:
  const CudaBackend& backend_;
  Tensor weight_;
  Tensor bias_;
};

}  // namespace

void CudaBackend::matmul(const Tensor& a, const Tensor& b, const Tensor& out) const {
  stream()->multiply({a.shape(1), b.shape(2), a.shape(2), matrices_of(a), matrices_of(b), raw(out),
                      out.shape(2), false, out.shape(0), out.dtype()});
}

std::unique_ptr<const PackedLinear> CudaBackend::pack(const Tensor& weight, const Tensor& bias,
                                                      Precision /*precision*/) const {
  return std::make_unique<CudaLinear>(*this, weight, bias);
}

}  // namespace nestrnn::internal::cuda
