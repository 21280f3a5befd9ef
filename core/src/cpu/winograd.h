#pragma once

#include "core/internal/windows.h"
#include "core/src/cpu/gemm.h"

namespace nestrnn::internal {

/// A 3 × 3 convolution by Winograd's F(2 × 2, 3 × 3), which takes 16 products for a tile of four
/// results instead of 36. Its transforms only add and halve, so it rounds about as the plain sum
/// does, but an infinity becomes NaN.
class Winograd {
 public:
  /// With fewer than 16 input or output channels, the transforms would cost what the products save.
  static bool suits(const Shape& weight) {
    return weight[0] >= 16 && weight[1] >= 16 && weight[2] == 3 && weight[3] == 3;
  }
  static bool suits(const Windows& windows);

  /// `weight` is [outputs, C, 3, 3], and `bias` [outputs].
  Winograd(const Tensor& weight, const Tensor& bias);

  void run(const Tensor& x, const Windows& windows, const Tensor& out) const;

 private:
  GemmKernel kernel_ = gemm_kernel();
  Tensor weights_;  // [16, outputs, C]
  Tensor bias_;
};

}  // namespace nestrnn::internal
