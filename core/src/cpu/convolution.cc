// Convolution of whole tensors, as a Contraction with one lane or by Winograd's method.
#include <algorithm>
#include <optional>

#include "core/internal/check.h"
#include "core/internal/contraction.h"
#include "core/internal/lanes.h"
#include "core/internal/tensor_access.h"
#include "core/src/cpu/cpu_backend.h"
#include "core/src/cpu/filter.h"
#include "core/src/cpu/winograd.h"
#include "nestrnn/core/ops.h"

namespace nestrnn::internal {
namespace {

constexpr double kCyclesToCopyAnElement = 1.5;

ImageLayout layout_of(const Shape& shape, const Strides& strides) {
  return {{shape[0], shape[1], shape[2], shape[3]},
          {strides[0], strides[1], strides[2], strides[3]}};
}

// A contiguous copy, past whose end a kernel may read.
Tensor with_slack(const Tensor& x) {
  const Tensor storage = Tensor::empty({x.size() + kSlackFloats});
  std::fill_n(raw<float>(storage) + x.size(), kSlackFloats, 0.F);
  Tensor copy = view(storage, x.shape(), row_major_strides(x.shape()));
  if (x.size() > 0) cpu_backend().copy(x, copy);
  return copy;
}

class CpuConvolution final : public PackedConvolution {
 public:
  explicit CpuConvolution(const ConvolutionLayer& layer) : filter_(layer) {
    if (layer.allows_winograd && layer.groups == 1 && !layer.is_transposed &&
        Winograd::suits(layer.weight.shape()))
      winograd_.emplace(layer.weight, layer.bias.defined() ? layer.bias : zeros({filter_.outputs}));
  }

  int64_t channels() const override { return filter_.groups * filter_.channels; }
  int64_t outputs() const override { return filter_.groups * filter_.outputs; }
  bool is_transposed() const override { return filter_.is_transposed; }

  const Filter* filter(const Windows& windows) const override {
    return winograd_ && Winograd::suits(windows) ? nullptr : &filter_;
  }

  void run(const Tensor& x, const Windows& windows, const Tensor& out) const override {
    require(windows[0].taps == filter_.taps[0] && windows[1].taps == filter_.taps[1],
            "convolve: expected windows of {} by {} taps, got {} by {}", filter_.taps[0],
            filter_.taps[1], windows[0].taps, windows[1].taps);
    if (winograd_ && Winograd::suits(windows)) return winograd_->run(x, windows, out);
    const ContractionShape copied{windows, layout_of(x.shape(), row_major_strides(x.shape())),
                                  layout_of(out.shape(), out.strides())};
    if (!x.is_contiguous()) {
      const ContractionShape given{windows, layout_of(x.shape(), x.strides()), copied.out};
      if (Contraction::cycles(filter_, given) <
          Contraction::cycles(filter_, copied) + kCyclesToCopyAnElement * x.size()) {
        const Contraction contraction(filter_, given);
        if (!contraction.reads_past_x()) return contraction.run(raw<float>(x), raw<float>(out));
      }
    }
    const Contraction contraction(filter_, copied);
    const Tensor in = x.is_contiguous() && !contraction.reads_past_x() ? x : with_slack(x);
    contraction.run(raw<float>(in), raw<float>(out));
  }

 private:
  Filter filter_;
  std::optional<Winograd> winograd_;
};

}  // namespace

std::unique_ptr<const PackedConvolution> CpuBackend::pack(const ConvolutionLayer& layer) const {
  return std::make_unique<CpuConvolution>(layer);
}

}  // namespace nestrnn::internal
