#include "core/src/cpu/winograd.h"

#include <algorithm>

#include "core/internal/packed.h"
#include "core/internal/tensor_access.h"
#include "core/src/cpu/winograd_transforms.h"
#include "nestrnn/core/ops.h"

namespace nestrnn::internal {
namespace {

constexpr int64_t kLine = 16;

// Tiles that are side by side in an image, and in a block.
struct Run {
  int64_t y, x;   // of the first, in tiles
  int64_t index;  // in the block
  int64_t count;
};

template <class Visit>
void for_each_run(int64_t first, int64_t count, int64_t across, const Visit& visit) {
  for (Run run{first / across, first % across, 0, 0}; run.index < count; ++run.y, run.x = 0) {
    run.count = std::min(across - run.x, count - run.index);
    visit(run);
    run.index += run.count;
  }
}

}  // namespace

bool Winograd::suits(const Windows& windows) {
  return std::ranges::all_of(windows,
                             [](const WindowAxis& axis) {
                               return axis.stride == 1 && axis.dilation == 1 && axis.outputs > 1;
                             }) &&
         windows[0].outputs * windows[1].outputs >= kTiles;
}

Winograd::Winograd(const Tensor& weight, const Tensor& bias) : bias_(bias.contiguous()) {
  const Tensor g = Tensor::of<double>({1, 0, 0, 0.5, 0.5, 0.5, 0.5, -0.5, 0.5, 0, 0, 1}, {4, 3});
  const Tensor both_ways = reshape(reshape(g, {4, 1, 3, 1}) * reshape(g, {1, 4, 1, 3}), {16, 9});
  const Tensor taps = transpose(reshape(cast(weight, DType::float64), {-1, 9}));
  weights_ = reshape(cast(matmul(both_ways, taps), DType::float32),
                     {16, weight.shape(0), weight.shape(1)});
}

void Winograd::run(const Tensor& x, const Windows& windows, const Tensor& out) const {
  const int64_t outputs = weights_.shape(1);
  const int64_t channels = weights_.shape(2);
  const int64_t height = out.shape(2);
  const int64_t width = out.shape(3);
  Windows whole_tiles = windows;
  for (WindowAxis& axis : whole_tiles) axis.outputs = round_up(axis.outputs, 2);
  const Tensor padded = pad_for_windows(whole_tiles, x, 0);
  const int64_t across = ceil_div(width, 2);
  const int64_t tiles = ceil_div(height, 2) * across;
  // An odd number of cache lines, so that the 16 parts fall into different cache sets.
  const int64_t in_stride = channels * kTiles + kLine;
  const int64_t out_stride = outputs * kTiles + kLine;
  const Tensor parts = zeros({16, in_stride});
  const Tensor products = Tensor::empty({16, out_stride});

  const WinogradTransforms transforms = winograd_transforms();
  const auto run_block = [&](const float* image, float* result, int64_t first, int64_t count) {
    const int64_t line = padded.shape(3);
    for (int64_t c = 0; c < channels; ++c) {
      for_each_run(first, count, across, [&](const Run& run) {
        transforms.input(image + c * padded.strides()[1] + 2 * (run.y * line + run.x), line,
                         run.count, raw<float>(parts) + c * kTiles + run.index, in_stride);
      });
    }
    for (int64_t i = 0; i < 16; ++i) {
      const Panels b{raw<float>(parts) + i * in_stride, channels,
                     ceil_div(count, kernel_.panel_width), kernel_.panel_width, kTiles};
      kernel_.multiply({outputs,
                        {raw<float>(weights_) + i * outputs * channels, channels},
                        b,
                        {},
                        {raw<float>(products) + i * out_stride, kTiles}});
    }
    for (int64_t c = 0; c < outputs; ++c) {
      TileLines lines;
      transforms.output(raw<float>(products) + c * kTiles, out_stride, count, raw<float>(bias_)[c],
                        lines);
      for_each_run(first, count, across, [&](const Run& run) {
        for (int64_t y = 2 * run.y; y < std::min(2 * run.y + 2, height); ++y) {
          std::copy_n(&lines[y % 2][2 * run.index], std::min(2 * run.count, width - 2 * run.x),
                      result + (c * height + y) * width + 2 * run.x);
        }
      });
    }
  };
  for (int64_t n = 0; n < x.shape(0); ++n) {
    for (int64_t first = 0; first < tiles; first += kTiles) {
      run_block(raw<float>(padded) + n * padded.strides()[0],
                raw<float>(out) + n * out.strides()[0], first, std::min(kTiles, tiles - first));
    }
  }
}

}  // namespace nestrnn::internal
