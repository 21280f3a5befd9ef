// The ops that have no GPU kernel. A graph that needs one is refused when it is loaded.
#include "core/internal/check.h"
#include "cuda/src/cuda_backend.h"

namespace nestrnn::internal::cuda {
namespace {

[[noreturn]] void fail_unsupported(std::string_view op) {
  fail(ErrorCode::unsupported, "{}: it runs on the CPU alone", op);
}

}  // namespace

void CudaBackend::cumsum(const Tensor& /*x*/, AxisSplit /*axis*/, const Tensor& /*out*/) const {
  fail_unsupported("cumsum");
}

void CudaBackend::scatter(const Tensor& /*indices*/, const Tensor& /*updates*/,
                          std::optional<BinaryOp> /*reduction*/, const Tensor& /*out*/) const {
  fail_unsupported("scatter");
}

void CudaBackend::max_pool(const Tensor& /*x*/, const Windows& /*windows*/,
                           const Tensor& /*out*/) const {
  fail_unsupported("max_pool");
}

std::unique_ptr<const PackedConvolution> CudaBackend::pack(
    const ConvolutionLayer& /*layer*/) const {
  fail_unsupported("convolve");
}

}  // namespace nestrnn::internal::cuda
