// Convolution and pooling of images [N, C, H, W], with no gradients. A sequence is an image of
// height 1.
#pragma once

#include <array>
#include <cstdint>
#include <memory>

#include "nestrnn/core/precision.h"
#include "nestrnn/core/tensor.h"

namespace nestrnn::internal {

/// Along one axis, tap t of window w is at w * stride + t * dilation - before. The caller keeps
/// each number within 32 bits.
struct WindowAxis {
  int64_t taps = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t before = 0;   // the padding, which crops if it is negative
  int64_t outputs = 1;  // the size of the result

  /// Whether each output reads just the input at its own position, on an axis of this size.
  bool is_pointwise(int64_t size) const {
    return taps == 1 && stride == 1 && before == 0 && outputs == size;
  }

  int64_t span() const { return (taps - 1) * dilation + 1; }

  /// From the first tap of the first window to the last of the last.
  int64_t reach() const { return (outputs - 1) * stride + span(); }
};

using Windows = std::array<WindowAxis, 2>;

/// Throws unless the windows have `down` by `across` taps.
void check_taps(const Windows& windows, int64_t down, int64_t across);

/// Weights as the CPU's Contraction reads them.
struct Filter;

struct ConvolutionLayer {
  Tensor weight;  // float32 [outputs, C / groups, taps down, taps across]
  Tensor bias{};  // [outputs], or undefined
  int64_t groups = 1;
  /// Each element of x adds a window to the result, and `weight` is [C, outputs / groups, ...].
  bool is_transposed = false;
  /// Winograd's method rounds differently, and is chosen by the size of the image, so it is not for
  /// a model whose chunks may differ in length.
  bool allows_winograd = false;
  /// The CPU uses int8 where that is faster, and a GPU uses tf32. Any other precision means
  /// float32.
  Precision precision = Precision::float32;
};

/// A layer's weights, laid out once for a back end. Immutable.
class PackedConvolution {
 public:
  virtual ~PackedConvolution() = default;

  virtual int64_t channels() const = 0;
  virtual int64_t outputs() const = 0;
  virtual int64_t groups() const { return 1; }
  virtual bool is_transposed() const = 0;
  virtual Device device() const { return Device::cpu(); }
  /// `x` has any strides. `out` is not empty, and on the CPU it is contiguous.
  virtual void run(const Tensor& x, const Windows& windows, const Tensor& out) const = 0;
  /// The weights for a Contraction, or null unless one would be bit-identical to `run` for these
  /// windows.
  virtual const Filter* filter(const Windows& windows) const = 0;
};

/// The multiply-adds or comparisons for an input of this shape.
double convolution_operations(const PackedConvolution& weights, const Windows& windows,
                              const Shape& x);
double pooling_operations(const Windows& windows, const Shape& x);

/// `x` is float32. Padding is zeros.
Tensor convolve(const Tensor& x, const std::shared_ptr<const PackedConvolution>& weights,
                const Windows& windows);

/// For floats. NaN propagates.
Tensor max_pool(const Tensor& x, const Windows& windows);

/// A contiguous copy of x, cropped or padded with `padding` to the extent that the windows cover.
Tensor pad_for_windows(const Windows& windows, const Tensor& x, double padding);

}  // namespace nestrnn::internal
