// Exporters write a short-time Fourier transform as a convolution with a windowed DFT matrix. One
// step of Cooley and Tukey's method makes that two small grouped convolutions: for 256 taps, a
// fifth of the multiplications.
#pragma once

#include <cstdint>
#include <memory>

#include "core/internal/windows.h"

namespace nestrnn::internal::onnx {

class FourierConvolution {
 public:
  /// Null unless each row of `weight` [outputs, 1, 1, taps] is, within rounding, the first row
  /// times a sinusoid of a whole number of periods, and the method is faster at this stride.
  static std::shared_ptr<const FourierConvolution> match(const Tensor& weight, const Tensor& bias,
                                                         int64_t stride);

  static bool suits(const Tensor& x, const Windows& windows);

  Tensor operator()(const Tensor& x, const Windows& windows) const;

  // Tap n is n1 * phases + n2. The first stage transforms along n1, for each n2. The second sums
  // over n2, for each class of frequencies that alias along n1.
  int64_t phases = 1;
  int64_t classes = 1;
  std::shared_ptr<const PackedConvolution> first;
  std::shared_ptr<const PackedConvolution> second;
  Tensor rows;  // for each output, its channel after the second stage
};

}  // namespace nestrnn::internal::onnx
