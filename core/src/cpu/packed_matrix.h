#pragma once

#include <cstdint>

#include "core/src/cpu/gemm.h"
#include "nestrnn/core/tensor.h"

namespace nestrnn::internal {

/// Weights and a bias, laid out as the panels that the product streams through.
class PackedMatrix {
 public:
  PackedMatrix() = default;

  /// `weight` is float32 [outputs, depth] in any layout; `bias` is [outputs] or undefined.
  PackedMatrix(const GemmKernel& kernel, const Tensor& weight, const Tensor& bias);

  /// The outputs, rounded up to whole panels.
  int64_t padded_outputs() const { return panels_.count * kernel_.panel_width; }
  int64_t bytes() const { return padded_outputs() * panels_.depth * int64_t{sizeof(float)}; }

  /// out = bias + a W, where each row of `out` has room for `padded_outputs()`.
  void multiply(int64_t rows, Rows<const float> a, Rows<float> out, bool backwards = false) const {
    kernel_.multiply({rows, a, panels_, {bias_, 0}, out, backwards});
  }

  /// out += a W, likewise.
  void accumulate(int64_t rows, Rows<const float> a, Rows<float> out, bool backwards) const {
    kernel_.multiply({rows, a, panels_, out.read_only(), out, backwards});
  }

  /// out = bias + a W, for any number of rows that have room for the outputs alone.
  void multiply_exact(int64_t rows, Rows<const float> a, Rows<float> out) const;

 private:
  GemmKernel kernel_{};
  int64_t outputs_ = 0;
  Tensor storage_;
  Panels panels_{};
  const float* bias_ = nullptr;
};

}  // namespace nestrnn::internal
