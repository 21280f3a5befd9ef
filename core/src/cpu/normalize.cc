#include "core/internal/tensor_access.h"
#include "core/src/cpu/cpu_backend.h"
#include "core/src/cpu/float64.h"
#include "core/src/cpu/vector_math.h"

namespace nestrnn::internal {
namespace {

template <class T, class Kernel>
void layer_norm_rows(const Kernel& kernel, const Tensor& x, const LayerNormOptions& options,
                     const Tensor& out) {
  const int64_t width = x.shape(-1);
  for (int64_t at = 0; at < x.size(); at += width) {
    kernel(raw<T>(x) + at, raw_or_null<T>(options.scale), raw_or_null<T>(options.offset),
           static_cast<T>(options.epsilon), raw<T>(out) + at, width);
  }
}

}  // namespace

void CpuBackend::softmax(const Tensor& x, bool logarithm, const Tensor& out) const {
  const int64_t width = x.shape(-1);
  for (int64_t at = 0; at < x.size(); at += width) {
    if (x.dtype() == DType::float32) {
      vector_softmax(raw<float>(x) + at, logarithm, raw<float>(out) + at, width);
    } else {
      float64_softmax(raw<double>(x) + at, logarithm, raw<double>(out) + at, width);
    }
  }
}

void CpuBackend::layer_norm(const Tensor& x, const LayerNormOptions& options,
                            const Tensor& out) const {
  if (x.dtype() == DType::float32)
    return layer_norm_rows<float>(vector_layer_norm, x, options, out);
  layer_norm_rows<double>(float64_layer_norm, x, options, out);
}

}  // namespace nestrnn::internal
