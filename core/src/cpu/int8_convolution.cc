// A convolution as one int8 product for each tap, over the channels of a position. Each position of
// each image has a scale of its own, so a result depends neither on the batch nor on the chunk.
#include "core/src/cpu/int8_convolution.h"

#include <algorithm>
#include <vector>

#include "core/internal/backend.h"
#include "core/internal/check.h"
#include "core/internal/row_ops.h"
#include "core/internal/tensor_access.h"
#include "core/src/cpu/packed_matrix.h"
#include "core/src/cpu/winograd.h"
#include "nestrnn/core/ops.h"

namespace nestrnn::internal {
namespace {

// Below these sizes, quantising the inputs and scaling the sums cost more than the product saves.
constexpr int64_t kMinChannels = 64;
constexpr int64_t kMinWeightsPerTap = 32 << 10;

// The outputs along one axis for which a tap reads no padding, and the input index of the first.
struct ValidRange {
  ValidRange(const WindowAxis& axis, int64_t tap, int64_t size) {
    const int64_t offset = tap * axis.dilation - axis.before;
    first = offset < 0 ? ceil_div(-offset, axis.stride) : 0;
    count =
        std::min(axis.outputs, ceil_div(std::max<int64_t>(size - offset, 0), axis.stride)) - first;
    input = first * axis.stride + offset;
  }

  int64_t first;
  int64_t count;  // may be negative
  int64_t input;
};

// One of the three axes along which positions repeat. The strides count floats.
struct Loop {
  int64_t count, in_stride, out_stride;
};

class Int8Convolution final : public PackedConvolution {
 public:
  explicit Int8Convolution(const ConvolutionLayer& layer)
      : shape_(layer.weight.shape()),
        bias_(layer.bias.defined() ? layer.bias.clone() : zeros({shape_[0]})) {
    const Tensor taps = reshape(layer.weight, {shape_[0], shape_[1], -1});
    taps_.reserve(taps.shape(2));
    for (int64_t tap = 0; tap < taps.shape(2); ++tap)
      taps_.emplace_back(int8_kernel(), index_along(taps, 2, tap), Tensor());
  }

  int64_t channels() const override { return shape_[1]; }
  int64_t outputs() const override { return shape_[0]; }
  bool is_transposed() const override { return false; }
  const Filter* filter(const Windows& /*windows*/) const override { return nullptr; }

  void run(const Tensor& x, const Windows& windows, const Tensor& out) const override {
    check_taps(windows, shape_[2], shape_[3]);
    const int64_t width = taps_[0].padded_outputs();
    const Tensor in = transpose(x, {0, 2, 3, 1}).contiguous();
    const Tensor sums = Tensor::empty({out.shape(0), out.shape(2), out.shape(3), width});
    for (int64_t at = 0; at < sums.size(); at += width) {
      float* row = raw<float>(sums) + at;
      std::fill(std::copy_n(raw<float>(bias_), outputs(), row), row + width, 0.F);
    }
    for (int64_t tap = 0; tap < std::ssize(taps_); ++tap) add_tap(tap, in, windows, sums);
    cpu_backend().copy(transpose(narrow(sums, 3, 0, outputs()), {0, 3, 1, 2}), out);
  }

 private:
  // `in` and `sums` are contiguous [N, H, W, C].
  void add_tap(int64_t tap, const Tensor& in, const Windows& windows, const Tensor& sums) const {
    const ValidRange down(windows[0], tap / shape_[3], in.shape(1));
    const ValidRange across(windows[1], tap % shape_[3], in.shape(2));
    if (down.count <= 0 || across.count <= 0) return;
    const Strides from = row_major_strides(in.shape());
    const Strides to = row_major_strides(sums.shape());
    std::array loops{Loop{in.shape(0), from[0], to[0]},
                     Loop{down.count, from[1] * windows[0].stride, to[1]},
                     Loop{across.count, from[2] * windows[1].stride, to[2]}};
    std::ranges::sort(loops, {}, &Loop::count);  // the longest makes the product's rows
    const auto [outer, middle, rows] = loops;
    const float* first_in = raw<float>(in) + down.input * from[1] + across.input * from[2];
    float* first_out = raw<float>(sums) + down.first * to[1] + across.first * to[2];
    for (int64_t i = 0; i < outer.count; ++i) {
      for (int64_t j = 0; j < middle.count; ++j) {
        taps_[tap].accumulate(
            rows.count, {first_in + i * outer.in_stride + j * middle.in_stride, rows.in_stride},
            {first_out + i * outer.out_stride + j * middle.out_stride, rows.out_stride}, {});
      }
    }
  }

  Shape shape_;  // of the weights
  Tensor bias_;
  std::vector<PackedMatrix> taps_;
};

}  // namespace

std::unique_ptr<const PackedConvolution> pack_int8_convolution(const ConvolutionLayer& layer) {
  const Shape& shape = layer.weight.shape();
  // Winograd's method in float32 is faster still.
  if (layer.precision != Precision::int8 || layer.groups > 1 || layer.is_transposed ||
      std::min(shape[0], shape[1]) < kMinChannels || shape[0] * shape[1] < kMinWeightsPerTap ||
      shape[1] > kMaxInt8Depth || (layer.allows_winograd && Winograd::suits(shape)))
    return nullptr;
  return std::make_unique<Int8Convolution>(layer);
}

}  // namespace nestrnn::internal
