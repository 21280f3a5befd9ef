#include "cuda/src/kernels/windows.h"

#include "core/internal/tensor_access.h"
#include "cuda/src/cuda_backend.h"
#include "nestrnn/core/layout.h"

namespace nestrnn::internal::cuda {
namespace {

// Below these sizes, im2col and a GEMM gain nothing over a thread for each result.
constexpr int64_t kMinGemmOutputs = 8;
constexpr int64_t kMinGemmDepth = 16;
constexpr int64_t kMaxIm2colElements = 128 << 20;

Images images_of(const Tensor& x) {
  Images images{raw(x), {}, {}};
  std::ranges::copy(x.shape(), images.sizes);
  std::ranges::copy(x.strides(), images.strides);
  return images;
}

WindowArgs window_args(const Tensor& x, const Windows& windows, const Tensor& out) {
  const auto window_of = [](const WindowAxis& axis) {
    return Window{axis.taps, axis.stride, axis.dilation, axis.before};
  };
  return {images_of(x), images_of(out), window_of(windows[0]), window_of(windows[1])};
}

// Between [N, C, H, W] and [C, H, W, N].
Tensor batch_last(const Tensor& x) { return transpose(x, {1, 2, 3, 0}); }
Tensor batch_first(const Tensor& x) { return transpose(x, {3, 0, 1, 2}); }

// As [outputs, C / groups, taps down, taps across].
Tensor weight_by_outputs(const ConvolutionLayer& layer) {
  const Tensor& weight = layer.weight;
  if (!layer.is_transposed) return weight.contiguous();
  const int64_t channels = weight.shape(0) / layer.groups;
  const Tensor grouped = reshape(weight, {layer.groups, channels, weight.shape(1), -1});
  return reshape(transpose(grouped, {0, 2, 1, 3}), {-1, channels, weight.shape(2), weight.shape(3)})
      .contiguous();
}

class CudaConvolution final : public PackedConvolution {
 public:
  CudaConvolution(const CudaBackend& backend, const ConvolutionLayer& layer)
      : backend_(backend),
        weight_(weight_by_outputs(layer)),
        bias_(layer.bias.defined() ? layer.bias.contiguous() : Tensor()),
        groups_(layer.groups),
        is_transposed_(layer.is_transposed),
        uses_tf32_(layer.precision == Precision::tf32) {
    for (const Tensor& part : {weight_, bias_}) {
      if (is_traced(part)) fail_traced(part);
    }
  }

  int64_t channels() const override { return groups_ * weight_.shape(1); }
  int64_t outputs() const override { return weight_.shape(0); }
  int64_t groups() const override { return groups_; }
  bool is_transposed() const override { return is_transposed_; }
  Device device() const override { return weight_.device(); }
  const Filter* filter(const Windows& /*windows*/) const override { return nullptr; }

  void run(const Tensor& x, const Windows& windows, const Tensor& out) const override {
    check_taps(windows, weight_.shape(2), weight_.shape(3));
    const int64_t positions = out.size() / outputs();
    if (!is_transposed_ && outputs() / groups_ >= kMinGemmOutputs && depth() >= kMinGemmDepth &&
        positions <= kMaxIm2colElements / (groups_ * depth()))
      return multiply(im2col(x, windows, out), out);
    backend_.stream()->launch(convolution_kernel(), shape_for(out.size()),
                              {window_args(x, windows, out), raw<float>(weight_),
                               raw_or_null<float>(bias_), groups_, is_transposed_});
  }

 private:
  int64_t depth() const { return weight_.size() / outputs(); }

  // Returns [C * taps, H, W, N], with the H and W of the result.
  Tensor im2col(const Tensor& x, const Windows& windows, const Tensor& out) const {
    if (windows[0].is_pointwise(x.shape(2)) && windows[1].is_pointwise(x.shape(3)))
      return batch_last(x).contiguous();
    Tensor columns = Tensor::empty({groups_ * depth(), out.shape(2), out.shape(3), out.shape(0)},
                                   DType::float32, x.device());
    backend_.stream()->launch(im2col_kernel(), shape_for(columns.size()),
                              window_args(x, windows, batch_first(columns)));
    return columns;
  }

  void multiply(const Tensor& columns, const Tensor& out) const {
    const Tensor wanted = batch_last(out);
    const Tensor sums =
        wanted.is_contiguous() ? wanted : Tensor::empty(wanted.shape(), out.dtype(), out.device());
    if (bias_.defined()) backend_.copy(reshape(bias_, {-1, 1, 1, 1}), sums);
    const int64_t positions = out.size() / outputs();
    const int64_t rows = outputs() / groups_;
    backend_.stream()->multiply({.rows = rows,
                                 .columns = positions,
                                 .depth = depth(),
                                 .a = {raw(weight_), depth(), false, rows * depth()},
                                 .b = {raw(columns), positions, false, depth() * positions},
                                 .out = raw(sums),
                                 .out_stride = positions,
                                 .accumulate = bias_.defined(),
                                 .count = groups_,
                                 .uses_tf32 = uses_tf32_});
    if (!wanted.is_contiguous()) backend_.copy(sums, wanted);
  }

  const CudaBackend& backend_;
  Tensor weight_;
  Tensor bias_;
  int64_t groups_;
  bool is_transposed_;
  bool uses_tf32_;
};

}  // namespace

void CudaBackend::max_pool(const Tensor& x, const Windows& windows, const Tensor& out) const {
  stream()->launch(max_pool_kernel(x.dtype()), shape_for(out.size()), window_args(x, windows, out));
}

std::unique_ptr<const PackedConvolution> CudaBackend::pack(const ConvolutionLayer& layer) const {
  return std::make_unique<CudaConvolution>(*this, layer);
}

}  // namespace nestrnn::internal::cuda
