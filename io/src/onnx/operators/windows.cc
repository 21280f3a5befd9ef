// Convolution and pooling, in one and two dimensions.
#include "core/internal/windows.h"

#include <algorithm>
#include <array>

#include "core/internal/backend.h"
#include "core/internal/packed.h"
#include "core/internal/tensor_access.h"
#include "io/src/onnx/node.h"
#include "io/src/onnx/operators/fourier.h"
#include "io/src/onnx/operators/geometry.h"
#include "nestrnn/core/ops.h"

namespace nestrnn::internal::onnx {
namespace {

Tensor as_image(const Tensor& x) {
  Geometry::check_dimensions(x.rank() - 2);
  return x.rank() == 3 ? expand_dims(x, 2) : x;
}

Tensor ranked_like(const Tensor& image, const Tensor& x) {
  return x.rank() == 3 ? squeeze(image, 2) : image;
}

NodeFunction convolve(Node& node) {
  const Geometry geometry(node);
  const int64_t groups = node.integer("group", 1);
  const auto prepare = [=, is_transposed = node.op() == "ConvTranspose",
                        allows_winograd = node.allows_winograd()](const Tensor& given,
                                                                  const Tensor& bias) {
    const Tensor weight = as_image(given);
    if (weight.dtype() != DType::float32)
      fail(ErrorCode::unsupported, "expected float32 weights, got {}", given);
    require(weight.size() > 0 && groups > 0 && weight.shape(0) % groups == 0,
            "the weights {} don't make {} groups", given, groups);
    const TensorSpec expected({is_transposed ? weight.shape(1) * groups : weight.shape(0)});
    require(!bias.defined() || expected.accepts(bias), "bias: expected {}, got {}", expected, bias);
    return std::shared_ptr<const PackedConvolution>(backend_of(weight).pack(
        ConvolutionLayer{weight, bias, groups, is_transposed, allows_winograd}));
  };
  std::shared_ptr<const PackedConvolution> known;
  if (node.knows({1, 2})) {
    known = node.packed({node.constant(1), node.constant(2)}, std::to_string(groups),
                        [&] { return prepare(node.constant(1), node.constant(2)); });
  }
  std::shared_ptr<const FourierConvolution> fourier;
  if (known != nullptr && groups == 1 && !known->is_transposed()) {
    const int64_t stride = geometry.last_stride();
    fourier =
        node.packed({node.constant(1), node.constant(2)}, fmt::format("Fourier {}", stride), [&] {
          return FourierConvolution::match(as_image(node.constant(1)), node.constant(2), stride);
        });
  }
  return [=](Call& in) {
    const Tensor image = as_image(in[0]);
    require(in[1].rank() == in[0].rank(), "the weights {} don't fit {}", in[1], in[0]);
    const auto weights = known != nullptr ? known : prepare(in[1], in[2]);
    const Windows windows = geometry.place(in[0].shape(), in[1].shape());
    const bool is_fourier = fourier != nullptr && FourierConvolution::suits(image, windows);
    return ranked_like(
        is_fourier ? (*fourier)(image, windows) : internal::convolve(image, weights, windows),
        in[0]);
  };
}

// For each window, the place in the flattened x of its first element that is the largest.
Tensor places_of(const Tensor& largest, const Tensor& x, const Windows& windows, bool by_columns) {
  const auto [n, c, height, width] = std::array{x.shape(0), x.shape(1), x.shape(2), x.shape(3)};
  const Tensor counted = arange(x.size(), DType::float64);
  const Tensor places = by_columns
                            ? transpose(reshape(counted, {n, c, width, height}), {0, 1, 3, 2})
                            : reshape(counted, x.shape());
  const Tensor padded_values = reached_by(windows, x, 0);
  const Tensor padded_places = reached_by(windows, places, -1);
  const auto& [down, across] = windows;
  Tensor found = full(largest.shape(), -1, DType::float64);
  for (int64_t tap = down.taps * across.taps - 1; tap >= 0; --tap) {
    const auto at_tap = [&](const Tensor& all) {
      const Tensor lines =
          narrow(all, 2, tap / across.taps * down.dilation, down.outputs, down.stride);
      return narrow(lines, 3, tap % across.taps * across.dilation, across.outputs, across.stride);
    };
    const Tensor place = at_tap(padded_places);
    found = where(logical_and(equal(at_tap(padded_values), largest), greater_equal(place, 0)),
                  place, found);
  }
  return cast(found, DType::int64);
}

NodeFunction pool(Node& node) {
  const Geometry geometry(node);
  require(!geometry.taps().empty(), "the attribute kernel_shape is missing");
  return [=, by_columns = node.flag("storage_order")](Call& in) {
    const Tensor image = as_image(in[0]);
    const Windows windows = geometry.place(in[0].shape(), Shape(geometry.taps()));
    const Tensor largest = max_pool(image, windows);
    if (in.wants(1)) {
      if (is_traced(image)) fail_traced(image);
      const Tensor places = largest.size() > 0 ? places_of(largest, image, windows, by_columns)
                                               : zeros(largest.shape(), DType::int64);
      in.set(1, {ranked_like(places, in[0])});
    }
    return ranked_like(largest, in[0]);
  };
}

constexpr auto kOperators = std::to_array<Operator>({
    {.name = "Conv",
     .make = convolve,
     .inputs = 2,
     .optional_inputs = 1,
     .cpu_only = true,
     .folds = false},
    {.name = "ConvTranspose",
     .make = convolve,
     .inputs = 2,
     .optional_inputs = 1,
     .cpu_only = true,
     .folds = false},
    {.name = "MaxPool", .make = pool, .outputs = 2, .cpu_only = true, .folds = false},
});

}  // namespace

std::span<const Operator> window_operators() { return kOperators; }

}  // namespace nestrnn::internal::onnx
