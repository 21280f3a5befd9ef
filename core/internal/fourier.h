// The discrete Fourier transform. A signal's last axis holds its parts: 1 for a real
// signal, and 2 for a complex one.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "core/internal/primitives.h"
#include "nestrnn/core/tensor.h"

namespace nestrnn::internal {

inline constexpr int64_t kMaxDftLength = 1 << 24;

/// NumPy's fft, ifft, rfft and irfft, for floats. The axis is not the last. The input is cut, or
/// padded with zeros, to what the length needs.
Tensor dft(const Tensor& x, const primitive::Dft& options);

Shape dft_shape(const Shape& x, const primitive::Dft& options);

/// The CPU's kernel, for a row-major tile (lanes.h) of one shape, which is not empty. Immutable.
/// The result for one signal doesn't depend on the other signals or on the lanes.
class DftKernel {
 public:
  static std::shared_ptr<const DftKernel> make(DType dtype, const Shape& x,
                                               const primitive::Dft& options, int64_t lanes);
  virtual ~DftKernel() = default;

  virtual int64_t scratch_bytes() const = 0;
  virtual double cycles() const = 0;

  /// `scratch` is aligned to 16 bytes. It allocates nothing.
  virtual void run(const std::byte* x, std::byte* out, std::byte* scratch) const = 0;
};

}  // namespace nestrnn::internal
