#include <algorithm>
#include <utility>

#include "core/internal/packed.h"
#include "core/internal/row_ops.h"
#include "core/internal/tensor_access.h"
#include "core/internal/windows.h"
#include "nestrnn/core/ops.h"

namespace nestrnn::internal {
namespace {

// [C, outputs / groups, down, across] as [outputs, C / groups, down, across].
Tensor by_outputs(const Tensor& weight, int64_t groups) {
  const Shape& shape = weight.shape();
  const Tensor grouped = reshape(weight, {groups, shape[0] / groups, shape[1], shape[2], shape[3]});
  return merge_leading_axes(swap_axes(grouped, 1, 2));
}

// With no strides, it is a convolution with the taps in reverse.
class Mirrored final : public Convolution {
 public:
  Mirrored(const Tensor& weight, const Tensor& bias, int64_t groups) {
    Tensor mirrored = by_outputs(weight, groups);
    for (const int axis : {2, 3})
      mirrored = gather(mirrored, weight.shape(axis) - 1 - arange(weight.shape(axis)), axis);
    plain_ = make_convolution(mirrored, bias, groups);
  }

  Tensor operator()(const Tensor& x, const Windows& windows) const override {
    Windows mirrored = windows;
    for (WindowAxis& axis : mirrored) axis.before = axis.span() - 1 - axis.before;
    return (*plain_)(x, mirrored);
  }

 private:
  std::shared_ptr<const Convolution> plain_;
};

// The windows, of `count`, whose tap lands inside the result.
std::pair<int64_t, int64_t> landing(const WindowAxis& axis, int64_t tap, int64_t count) {
  const int64_t first = tap * axis.dilation - axis.before;
  return {ceil_div(std::max<int64_t>(-first, 0), axis.stride),
          std::min(count, ceil_div(std::max<int64_t>(axis.outputs - first, 0), axis.stride))};
}

// Adds one tap of each window, `from` [height, width], to a plane of the result.
void add_tap(const float* from, int64_t height, int64_t width, const Windows& windows, int64_t i,
             int64_t j, float* plane) {
  const auto& [down, across] = windows;
  const auto [top, bottom] = landing(down, i, height);
  const auto [left, right] = landing(across, j, width);
  for (int64_t y = top; y < bottom; ++y) {
    const int64_t start = (y * down.stride + i * down.dilation - down.before) * across.outputs +
                          j * across.dilation - across.before;
    for (int64_t x = left; x < right; ++x) plane[start + x * across.stride] += from[y * width + x];
  }
}

// With strides, most of those taps would meet zeros. So one product makes each tap of each window,
// and they are then added up where they land.
class Spread final : public Convolution {
 public:
  Spread(const Tensor& weight, const Tensor& bias, int64_t groups)
      : bias_(bias.defined() ? bias : zeros({weight.shape(1) * groups})) {
    const Tensor taps = transpose(by_outputs(weight, groups), {0, 2, 3, 1});
    taps_ = make_convolution(reshape(taps, {-1, taps.shape(3), 1, 1}), {}, groups);
  }

  Tensor operator()(const Tensor& x, const Windows& windows) const override {
    const int64_t height = x.shape(2);
    const int64_t width = x.shape(3);
    const Tensor taps = (*taps_)(x, {{{.outputs = height}, {.outputs = width}}});
    const Shape shape{x.shape(0), bias_.size(), windows[0].outputs, windows[1].outputs};
    const Tensor out = broadcast_to(reshape(bias_, {-1, 1, 1}), shape).clone();
    const float* from = raw<float>(taps);
    for (int64_t plane = 0; plane < shape[0] * shape[1] && taps.size() > 0; ++plane) {
      for (int64_t i = 0; i < windows[0].taps; ++i) {
        for (int64_t j = 0; j < windows[1].taps; ++j, from += height * width)
          add_tap(from, height, width, windows, i, j,
                  raw<float>(out) + plane * shape[2] * shape[3]);
      }
    }
    return out;
  }

 private:
  Tensor bias_;
  std::shared_ptr<const Convolution> taps_;
};

}  // namespace

std::shared_ptr<const Convolution> make_transposed_convolution(const Tensor& weight,
                                                               const Tensor& bias, int64_t groups,
                                                               bool has_strides) {
  if (has_strides) return std::make_shared<Spread>(weight, bias, groups);
  return std::make_shared<Mirrored>(weight, bias, groups);
}

}  // namespace nestrnn::internal
