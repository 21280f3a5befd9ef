#include "core/src/cpu/packed_matrix.h"

#include <algorithm>
#include <array>

#include "core/internal/packed.h"
#include "core/internal/tensor_access.h"

namespace nestrnn::internal {

PackedMatrix::PackedMatrix(const GemmKernel& kernel, const Tensor& weight, const Tensor& bias)
    : kernel_(kernel), outputs_(weight.shape(0)) {
  const int64_t width = kernel.panel_width;
  const int64_t depth = weight.shape(1);
  // An odd number of rows to a panel keeps the panels of one tile out of each other's cache sets.
  panels_ = {nullptr, depth, ceil_div(outputs_, width), (depth | 1) * width, width};
  const int64_t weight_floats = panels_.count * panels_.panel_stride;
  storage_ = Tensor::empty({weight_floats + padded_outputs()});
  auto* packed = raw<float>(storage_);
  std::fill_n(packed, storage_.size(), 0.F);
  panels_.data = packed;
  bias_ = packed + weight_floats;

  const int64_t step = weight.strides()[1];
  for (int64_t n = 0; n < outputs_; ++n) {
    const float* from = raw<float>(weight) + n * weight.strides()[0];
    float* to = packed + (n / width) * panels_.panel_stride + n % width;
    for (int64_t k = 0; k < depth; ++k) to[k * width] = from[k * step];
    if (bias.defined()) packed[weight_floats + n] = raw<float>(bias)[n * bias.strides()[0]];
  }
}

void PackedMatrix::multiply_exact(int64_t rows, Rows<const float> a, Rows<float> out) const {
  constexpr int64_t kWidestPanel = 32;
  const int64_t width = kernel_.panel_width;
  Panels whole = panels_;
  whole.count = outputs_ / width;
  Panels last = panels_;
  last.data += whole.count * panels_.panel_stride;
  last.count = 1;
  const int64_t done = whole.count * width;

  for (int64_t row = 0; row < rows; row += kRowBlock) {
    const int64_t count = std::min(kRowBlock, rows - row);
    kernel_.multiply({count, a.from(row), whole, {bias_, 0}, out.from(row)});
    if (done == outputs_) continue;
    std::array<float, kRowBlock * kWidestPanel> buffer;
    const Rows<float> padded{buffer.data(), width};
    kernel_.multiply({count, a.from(row), last, {bias_ + done, 0}, padded});
    for (int64_t r = 0; r < count; ++r)
      std::copy_n(padded[r], outputs_ - done, out[row + r] + done);
  }
}

}  // namespace nestrnn::internal
