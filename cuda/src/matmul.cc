#include "core/internal/tensor_access.h"
#include "cuda/src/cuda_backend.h"
#include "cuda/src/weights.h"

namespace nestrnn::internal::cuda {
namespace {

Matrices matrices_of(const Tensor& x) {
  const Strides& strides = x.strides();
  const bool row_major = strides[2] == 1 && strides[1] >= x.shape(2);
  return {raw(x), strides[row_major ? 1 : 2], !row_major, strides[0]};
}

class CudaLinear final : public PackedLinear {
 public:
  CudaLinear(const CudaBackend& backend, const Tensor& weight, Tensor bias, Precision precision)
      : backend_(backend),
        weight_(to_storage(weight, precision)),
        bias_(std::move(bias)),
        uses_tf32_(precision == Precision::tf32) {}

  void run(const Tensor& x, const Tensor& y) const override {
    const Tensor weight = unpack();
    const int64_t inputs = weight.shape(1);
    if (bias_.defined()) backend_.copy(bias_, y);
    multiply(x.size() / inputs, weight.shape(0), {raw(x), inputs}, {raw(weight), inputs, true}, y);
  }

  void run_columns(const Tensor& x, const Tensor& y) const override {
    const Tensor weight = unpack();
    const int64_t outputs = weight.shape(0);
    const int64_t columns = y.size() / outputs;
    if (bias_.defined()) backend_.copy(expand_dims(bias_, 1), reshape(y, {outputs, columns}));
    multiply(outputs, columns, {raw(weight), weight.shape(1)}, {raw(x), columns}, y);
  }

  Tensor unpack() const override { return to_float32(weight_); }

 private:
  void multiply(int64_t rows, int64_t columns, Matrices a, Matrices b, const Tensor& y) const {
    backend_.stream()->multiply({.rows = rows,
                                 .columns = columns,
                                 .depth = weight_.shape(1),
                                 .a = a,
                                 .b = b,
                                 .out = raw(y),
                                 .out_stride = columns,
                                 .accumulate = bias_.defined(),
                                 .uses_tf32 = uses_tf32_});
  }

  const CudaBackend& backend_;
  Tensor weight_;
  Tensor bias_;
  bool uses_tf32_;
};

}  // namespace

void CudaBackend::matmul(const Tensor& a, const Tensor& b, const Tensor& out) const {
  stream()->multiply({a.shape(1), b.shape(2), a.shape(2), matrices_of(a), matrices_of(b), raw(out),
                      out.shape(2), false, out.shape(0), out.dtype()});
}

std::unique_ptr<const PackedLinear> CudaBackend::pack(const Tensor& weight, const Tensor& bias,
                                                      Precision precision) const {
  return std::make_unique<CudaLinear>(*this, weight, bias, precision);
}

}  // namespace nestrnn::internal::cuda
