// Convolution, in one to three dimensions.
#include <array>

#include "core/internal/backend.h"
#include "core/internal/packed.h"
#include "core/internal/row_ops.h"
#include "io/src/onnx/operators/array_ops.h"
#include "io/src/onnx/operators/fourier.h"
#include "io/src/onnx/operators/geometry.h"
#include "nestrnn/core/ops.h"

namespace nestrnn::internal::onnx {
namespace {

// The kernels take two dimensions. With three, the taps in depth become channels.
Tensor as_image(const Tensor& x) {
  if (x.rank() < 3 || x.rank() > 5)
    fail(ErrorCode::unsupported, "expected one to three spatial dimensions, got {}", x);
  if (x.rank() < 5) return x.rank() == 3 ? expand_dims(x, 2) : x;
  return reshape(x, {x.shape(0), x.shape(1) * x.shape(2), x.shape(3), x.shape(4)});
}

using Weights = std::shared_ptr<const PackedConvolution>;

// On [N, C, D, H, W]. Each window in depth is an image.
Tensor conv_3d(const Tensor& x, const Weights& weights, const Geometry::Axes& windows) {
  const Tensor slabs = swap_axes(unfold(x, 2, windows[0], 0), 1, 2);
  const Tensor y = convolve(as_image(merge_leading_axes(slabs)), weights, last_two(windows));
  return swap_axes(reshape(y, {x.shape(0), windows[0].outputs, y.shape(1), y.shape(2), y.shape(3)}),
                   1, 2);
}

// Each depth slice of x gives one image for each tap in depth, and those images are overlap-added.
// `weights` has no bias.
Tensor conv_transpose_3d(const Tensor& x, const Weights& weights, const Geometry::Axes& windows) {
  const Tensor y = convolve(merge_leading_axes(swap_axes(x, 1, 2)), weights, last_two(windows));
  const int64_t channels = y.shape(1) / windows[0].taps;
  const Tensor taps = transpose(
      reshape(y, {x.shape(0), x.shape(2), channels, windows[0].taps, y.shape(2) * y.shape(3)}),
      {0, 2, 3, 1, 4});
  return reshape(overlap_add(merge_leading_axes(taps), windows[0]),
                 {x.shape(0), channels, windows[0].outputs, y.shape(2), y.shape(3)});
}

NodeFunction conv_or_conv_transpose(Node& node) {
  const Geometry geometry(node);
  const int64_t groups = node.integer("group", 1);
  const auto prepare = [=, device = node.device(), is_transposed = node.op() == "ConvTranspose",
                        allows_winograd = node.allows_winograd(),
                        precision = node.knows({1, 2}) ? node.precision() : Precision::float32](
                           const Tensor& given, const Tensor& bias) {
    const Tensor weight = as_image(given).to(device);
    if (weight.dtype() != DType::float32)
      fail(ErrorCode::unsupported, "expected float32 weights, got {}", given);
    require(weight.size() > 0 && groups > 0 && weight.shape(0) % groups == 0,
            "the weights {} don't make {} groups", given, groups);
    const TensorSpec expected({is_transposed ? given.shape(1) * groups : weight.shape(0)});
    require(!bias.defined() || expected.accepts(bias), "bias: expected {}, got {}", expected, bias);
    const Tensor own_bias = is_transposed && given.rank() == 5 ? Tensor() : bias;
    return Weights(backend_of(weight).pack(
        ConvolutionLayer{weight, own_bias.defined() ? own_bias.to(device) : own_bias, groups,
                         is_transposed, allows_winograd, precision}));
  };
  Weights known;
  if (node.knows({1, 2})) {
    known = node.packed({node.constant(1), node.constant(2)}, std::to_string(groups),
                        [&] { return prepare(node.constant(1), node.constant(2)); });
  }
  std::shared_ptr<const FourierConvolution> fourier;
  if (known != nullptr && groups == 1 && !known->is_transposed() && node.device().is_cpu()) {
    const int64_t stride = geometry.last_stride();
    fourier =
        node.packed({node.constant(1), node.constant(2)}, fmt::format("Fourier {}", stride), [&] {
          return FourierConvolution::match(as_image(node.constant(1)), node.constant(2), stride);
        });
  }
  return [=](Call& in) {
    const Tensor& x = in[0];
    require(in[1].rank() == x.rank(), "the weights {} don't fit {}", in[1], x);
    const Weights weights = known != nullptr ? known : prepare(in[1], in[2]);
    const Geometry::Axes axes = geometry.windows_for(x.shape(), in[1].shape());
    if (x.rank() == 5 && !weights->is_transposed()) return conv_3d(x, weights, axes);
    if (x.rank() == 5) {
      const Tensor y = conv_transpose_3d(x, weights, axes);
      return in[2].defined() ? y + along(in[2], 1, 5) : y;
    }
    const Tensor image = as_image(x);
    const Windows windows = last_two(axes);
    const bool is_fourier = fourier != nullptr && FourierConvolution::suits(image, windows);
    const Tensor y = is_fourier ? (*fourier)(image, windows) : convolve(image, weights, windows);
    return x.rank() == 3 ? squeeze(y, 2) : y;
  };
}

constexpr auto kOperators = std::to_array<Operator>({
    {.name = "Conv",
     .make = conv_or_conv_transpose,
     .inputs = 2,
     .optional_inputs = 1,
     .folds = false},
    {.name = "ConvTranspose",
     .make = conv_or_conv_transpose,
     .inputs = 2,
     .optional_inputs = 1,
     .folds = false},
});

}  // namespace

std::span<const Operator> convolution_operators() { return kOperators; }

}  // namespace nestrnn::internal::onnx
