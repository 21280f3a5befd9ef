// Convolution of whole tensors, as a Contraction with one lane or by Winograd's method.
#include <algorithm>
#include <array>
#include <atomic>
#include <memory>
#include <optional>

#include "core/internal/contraction.h"
#include "core/internal/lanes.h"
#include "core/internal/tensor_access.h"
#include "core/src/cpu/cpu_backend.h"
#include "core/src/cpu/filter.h"
#include "core/src/cpu/int8_convolution.h"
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

// `out` is not compared, since the other fields determine it.
bool is_same(const ContractionShape& a, const ContractionShape& b) {
  const auto numbers = [](const WindowAxis& axis) {
    return std::array{axis.taps, axis.stride, axis.dilation, axis.before, axis.outputs};
  };
  return a.x.sizes == b.x.sizes && a.x.strides == b.x.strides &&
         std::ranges::equal(a.windows, b.windows, {}, numbers, numbers);
}

struct Plan {
  void run(const Tensor& x, const Tensor& out) const {
    const Tensor in = copies_x ? with_slack(x) : x;
    contraction.run(raw<float>(in), raw<float>(out));
  }

  ContractionShape shape;  // as it was given
  Contraction contraction;
  bool copies_x;
};

Plan make_plan(const Filter& filter, const ContractionShape& shape, const Tensor& x) {
  const ContractionShape copied{shape.windows, layout_of(x.shape(), row_major_strides(x.shape())),
                                shape.out};
  if (!x.is_contiguous() &&
      Contraction::cycles(filter, shape) <
          Contraction::cycles(filter, copied) + kCyclesToCopyAnElement * x.size()) {
    const Contraction contraction(filter, shape);
    if (!contraction.reads_past_x()) return {shape, contraction, false};
  }
  const Contraction contraction(filter, copied);
  return {shape, contraction, !x.is_contiguous() || contraction.reads_past_x()};
}

class CpuConvolution final : public PackedConvolution {
 public:
  explicit CpuConvolution(const ConvolutionLayer& layer) : filter_(layer) {
    if (layer.allows_winograd && layer.groups == 1 && !layer.is_transposed &&
        Winograd::suits(layer.weight.shape()))
      winograd_.emplace(layer.weight, layer.bias.defined() ? layer.bias : zeros({filter_.outputs}));
  }

  ~CpuConvolution() override {
    for (const std::atomic<const Plan*>& slot : plans_) delete slot.load();
  }

  int64_t channels() const override { return filter_.all_channels(); }
  int64_t outputs() const override { return filter_.groups * filter_.outputs; }
  int64_t groups() const override { return filter_.groups; }
  bool is_transposed() const override { return filter_.is_transposed; }

  const Filter* filter(const Windows& windows) const override {
    return winograd_ && Winograd::suits(windows) ? nullptr : &filter_;
  }

  void run(const Tensor& x, const Windows& windows, const Tensor& out) const override {
    check_taps(windows, filter_.taps[0], filter_.taps[1]);
    if (winograd_ && Winograd::suits(windows)) return winograd_->run(x, windows, out);
    const ContractionShape shape{windows, layout_of(x.shape(), x.strides()),
                                 layout_of(out.shape(), out.strides())};
    for (std::atomic<const Plan*>& slot : plans_) {
      const Plan* plan = slot.load(std::memory_order_acquire);
      if (plan == nullptr) {
        auto made = std::make_unique<const Plan>(make_plan(filter_, shape, x));
        if (slot.compare_exchange_strong(plan, made.get())) plan = made.release();
      }
      if (is_same(plan->shape, shape)) return plan->run(x, out);
    }
    make_plan(filter_, shape, x).run(x, out);
  }

 private:
  Filter filter_;
  // Cached plans for the first few shapes. A slot is set once, so that readers need no lock.
  mutable std::array<std::atomic<const Plan*>, 3> plans_{};
  std::optional<Winograd> winograd_;
};

}  // namespace

std::unique_ptr<const PackedConvolution> CpuBackend::pack(const ConvolutionLayer& layer) const {
  if (auto smaller = pack_int8_convolution(layer)) return smaller;
  return std::make_unique<CpuConvolution>(layer);
}

}  // namespace nestrnn::internal
