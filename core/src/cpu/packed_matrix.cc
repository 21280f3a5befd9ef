#include "core/src/cpu/packed_matrix.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <vector>

#include "core/internal/check.h"
#include "core/internal/int8_grid.h"
#include "core/internal/packed.h"
#include "core/internal/tensor_access.h"
#include "nestrnn/core/ops.h"

namespace nestrnn::internal {
namespace {

template <class T>
void pack_panels(const Tensor& weight, const Panels& panels, T* packed) {
  const int64_t width = panels.depth_stride;
  const int64_t step = weight.strides()[1];
  if (weight.strides()[0] == 1) {  // outputs are already adjacent, as in matmul's right operand
    for (int64_t n = 0; n < weight.shape(0); n += width) {
      for (int64_t k = 0; k < panels.depth; ++k) {
        std::copy_n(raw<T>(weight) + n + k * step, std::min(width, weight.shape(0) - n),
                    packed + n / width * panels.panel_stride + k * width);
      }
    }
    return;
  }
  for (int64_t n = 0; n < weight.shape(0); ++n) {
    const T* from = raw<T>(weight) + n * weight.strides()[0];
    T* to = packed + (n / width) * panels.panel_stride + n % width;
    for (int64_t k = 0; k < panels.depth; ++k) to[k * width] = from[k * step];
  }
}

template <class T>
void unpack_panels(const Panels& panels, const Tensor& weight) {
  const int64_t width = panels.depth_stride;
  for (int64_t n = 0; n < weight.shape(0); ++n) {
    const T* from =
        static_cast<const T*>(panels.data) + (n / width) * panels.panel_stride + n % width;
    for (int64_t k = 0; k < panels.depth; ++k)
      raw<T>(weight)[n * panels.depth + k] = from[k * width];
  }
}

// Padding outputs have a scale of 0, and padding along the depth is multiplied by zeros, so neither
// is set. Each panel ends with its outputs' offsets. Weights that lie on no Int8Grid are quantised
// with the scales in `steps`.
void pack_int8_panels(const Tensor& weight, const Tensor& steps, const Panels& panels,
                      uint8_t* packed, float* scales) {
  const int64_t width = panels.depth_stride;
  std::vector<float> exact(panels.depth);
  std::vector<float> levels(panels.depth);
  for (int64_t n = 0; n < weight.shape(0); ++n) {
    const auto from = weight.data<float>().subspan(n * panels.depth, panels.depth);
    const std::optional<Int8Grid> grid = find_int8_grid(from);
    const auto [scale, offset] = grid.value_or(Int8Grid{raw<float>(steps)[n]});
    std::ranges::transform(from, exact.begin(),
                           [step = scale](float x) { return std::isnormal(step) ? x / step : 0; });
    std::ranges::transform(exact, levels.begin(), [](float x) { return std::rint(x); });
    if (!grid) balance_rounding(exact, levels);
    scales[n] = scale;
    uint8_t* to = packed + (n / width) * panels.panel_stride;
    for (int64_t k = 0; k < panels.depth; ++k) {
      const int64_t level = std::isnormal(scale) ? static_cast<int64_t>(levels[k]) - offset : 0;
      to[int8_byte_offset(k, n % width, width / 2)] =
          static_cast<uint8_t>(n % width < width / 2 ? level + 128 : level);
    }
    std::memcpy(to + round_up(panels.depth, 2) * width + n % width * sizeof(offset), &offset,
                sizeof(offset));
  }
}

void unpack_int8_panels(const Panels& panels, const Tensor& weight) {
  const int64_t width = panels.depth_stride;
  for (int64_t n = 0; n < weight.shape(0); ++n) {
    const auto* from = static_cast<const uint8_t*>(panels.data) + (n / width) * panels.panel_stride;
    int32_t offset = 0;
    std::memcpy(&offset, from + round_up(panels.depth, 2) * width + n % width * sizeof(offset),
                sizeof(offset));
    for (int64_t k = 0; k < panels.depth; ++k) {
      const uint8_t byte = from[int8_byte_offset(k, n % width, width / 2)];
      const int level = n % width < width / 2 ? byte - 128 : static_cast<int8_t>(byte);
      raw<float>(weight)[n * panels.depth + k] =
          static_cast<float>(level + offset) * panels.scales[n];
    }
  }
}

// The largest magnitude in each row. Throws if the precision can't hold it.
Tensor checked_magnitudes(const Tensor& weight, std::string_view precision, float limit) {
  Tensor magnitudes = reduce_max(abs(weight), {{1}});
  const auto largest = reduce_max(magnitudes).item<float>();
  require(largest <= limit, "{} can't hold a weight of {}", precision, largest);
  return magnitudes;
}

}  // namespace

PackedMatrix::PackedMatrix(const GemmKernel& kernel, const Tensor& weight, const Tensor& bias)
    : kernel_(kernel), outputs_(weight.shape(0)) {
  const int64_t width = kernel.panel_width;
  const int64_t depth = weight.shape(1);
  const int64_t weight_bytes = bytes_per_weight(kernel.precision);
  const int64_t offset_bytes = kernel.precision == Precision::int8 ? 4 : 0;
  // An odd number of cache lines for each panel puts the panels of one tile in different cache
  // sets.
  const int64_t lines =
      ceil_div((round_up(depth, 2) * weight_bytes + offset_bytes) * width, 64) | 1;
  panels_ = {nullptr, depth, ceil_div(outputs_, width), lines * 64 / weight_bytes, width};
  const int64_t weight_floats = panels_.count * lines * 16;
  storage_ = zeros({weight_floats + 2 * padded_outputs()});
  float* biases = raw<float>(storage_) + weight_floats;
  float* scales = biases + padded_outputs();
  panels_.data = raw(storage_);
  panels_.scales = scales;
  bias_ = biases;
  for (int64_t n = 0; n < outputs_ && bias.defined(); ++n)
    biases[n] = raw<float>(bias)[n * bias.strides()[0]];

  if (kernel.precision == Precision::float32) {
    pack_panels(weight, panels_, raw<float>(storage_));
  } else if (kernel.precision == Precision::float16) {
    checked_magnitudes(weight, "float16", 65504);
    pack_panels(cast(weight, DType::float16), panels_, raw<uint16_t>(storage_));
  } else {
    require(depth <= kMaxInt8Depth, "int8 takes at most {} inputs, got {}", kMaxInt8Depth, depth);
    const Tensor steps = checked_magnitudes(weight, "int8", 1e30F) / 127;
    pack_int8_panels(weight.contiguous(), steps, panels_, raw<uint8_t>(storage_), scales);
  }
}

Tensor PackedMatrix::unpack() const {
  const bool is_half = kernel_.precision == Precision::float16;
  const Tensor weight =
      Tensor::empty({outputs_, panels_.depth}, is_half ? DType::float16 : DType::float32);
  if (kernel_.precision == Precision::int8) {
    unpack_int8_panels(panels_, weight);
  } else {
    (is_half ? unpack_panels<uint16_t> : unpack_panels<float>)(panels_, weight);
  }
  return is_half ? cast(weight, DType::float32) : weight;
}

Panels PackedMatrix::panels_between(int64_t first, int64_t end) const {
  Panels some = panels_;
  some.data = raw(storage_) + first * panels_.panel_stride * bytes_per_weight(kernel_.precision);
  some.scales += first * kernel_.panel_width;
  some.count = end - first;
  return some;
}

void PackedMatrix::run_shared(const Product& product, ThreadPool& pool) const {
  const int64_t parts = std::clamp<int64_t>(bytes() / kMinBytesPerThread, 1, pool.cores());
  pool.run(parts, [&](int64_t part) {
    const int64_t first = panels_.count * part / parts;
    const int64_t column = first * kernel_.panel_width;
    kernel_.multiply(
        {product.rows, product.a, panels_between(first, panels_.count * (part + 1) / parts),
         product.start.from(0, column), product.out.from(0, column), product.backwards});
  });
}

void PackedMatrix::multiply_exact(int64_t rows, Rows<const float> a, Rows<float> out) const {
  const int64_t width = kernel_.panel_width;
  const Panels whole = panels_between(0, outputs_ / width);
  const Panels last = panels_between(whole.count, panels_.count);
  const int64_t done = whole.count * width;

  for (int64_t row = 0; row < rows; row += kRowBlock) {
    const int64_t count = std::min(kRowBlock, rows - row);
    kernel_.multiply({count, a.from(row), whole, {bias_, 0}, out.from(row)});
    if (done == outputs_) continue;
    std::array<float, kRowBlock * kMaxPanelWidth> buffer;
    const Rows<float> padded{buffer.data(), width};
    kernel_.multiply({count, a.from(row), last, {bias_ + done, 0}, padded});
    for (int64_t r = 0; r < count; ++r)
      std::copy_n(padded[r], outputs_ - done, out[row + r] + done);
  }
}

}  // namespace nestrnn::internal
