// Convolution and pooling, in one and two dimensions.
#include "core/internal/windows.h"

#include <algorithm>
#include <array>

#include "core/internal/backend.h"
#include "core/internal/packed.h"
#include "core/internal/tensor_access.h"
#include "io/src/onnx/node.h"
#include "io/src/onnx/operators/fourier.h"
#include "nestrnn/core/ops.h"

namespace nestrnn::internal::onnx {
namespace {

constexpr int64_t kLargest = int64_t{1} << 30;

void check_dimensions(int64_t count) {
  if (count < 1 || count > 2)
    fail(ErrorCode::unsupported, "expected one or two spatial dimensions, got {}", count);
}

Tensor as_image(const Tensor& x) {
  check_dimensions(x.rank() - 2);
  return x.rank() == 3 ? expand_dims(x, 2) : x;
}

Tensor ranked_like(const Tensor& image, const Tensor& x) {
  return x.rank() == 3 ? squeeze(image, 2) : image;
}

// The attributes that place windows. Each list is empty, or has its numbers for every axis.
class Geometry {
 public:
  explicit Geometry(Node& node)
      : is_transposed_(node.op() == "ConvTranspose"),
        rounds_up_(node.op() == "MaxPool" && node.flag("ceil_mode")),
        auto_pad_(node.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"})),
        taps_(list(node, "kernel_shape", 1)),
        strides_(list(node, "strides", 1)),
        dilations_(list(node, "dilations", 1)),
        pads_(list(node, "pads", 0, 2)) {
    if (!is_transposed_) return;
    extra_ = list(node, "output_padding", 0);
    outputs_ = list(node, "output_shape", 0);
  }

  const std::vector<int64_t>& taps() const { return taps_; }
  int64_t last_stride() const { return strides_.empty() ? 1 : strides_.back(); }

  // `taps` ends with a size for each spatial axis of x.
  Windows place(const Shape& x, const Shape& taps) const {
    const int count = x.rank() - 2;
    require(dimensions_ == 0 || dimensions_ == count,
            "its attributes are for {} dimensions, got {}", dimensions_, x);
    Windows windows;
    for (int i = 0; i < count; ++i) {
      const auto at = [&](const std::vector<int64_t>& values, int64_t otherwise, int skip = 0) {
        return values.empty() ? otherwise : values[skip + i];
      };
      WindowAxis& axis = windows[2 - count + i];
      axis = {taps[i - count], at(strides_, 1), at(dilations_, 1), at(pads_, 0)};
      const int64_t size = x[2 + i];
      require(axis.taps == at(taps_, axis.taps), "kernel_shape is not that of the weights, {}",
              taps);
      require(size <= kLargest && axis.taps <= kLargest, "the shape {} is too large", x);
      if (is_transposed_) {
        spread(axis, size, at(pads_, 0, count), at(extra_, 0), at(outputs_, kUnknown));
      } else {
        slide(axis, size, at(pads_, 0, count));
      }
      require(axis.outputs >= 0 && axis.outputs <= kLargest,
              "the windows don't fit an input of shape {}", x);
    }
    return windows;
  }

 private:
  std::vector<int64_t> list(Node& node, std::string_view name, int64_t lowest, int64_t each = 1) {
    std::vector<int64_t> values = node.integers(name);
    if (values.empty()) return values;
    const int64_t count = std::ssize(values) / each;
    check_dimensions(count);
    require(count * each == std::ssize(values) && (dimensions_ == 0 || dimensions_ == count),
            "{} has the wrong number of values", name);
    dimensions_ = count;
    for (const int64_t value : values)
      require(value >= lowest && value <= kLargest, "{} has the value {}", name, value);
    return values;
  }

  bool is_same() const { return auto_pad_.starts_with("SAME"); }

  // An odd element goes last with SAME_UPPER, and otherwise first.
  int64_t share_before(int64_t total) const {
    return auto_pad_ == "SAME_UPPER" ? total >> 1 : total - (total >> 1);
  }

  void slide(WindowAxis& axis, int64_t size, int64_t after) const {
    if (is_same()) {
      axis.outputs = ceil_div(size, axis.stride);
      axis.before = share_before(std::max<int64_t>(axis.reach() - size, 0));
      return;
    }
    if (auto_pad_ == "VALID") axis.before = after = 0;
    const int64_t room =
        size + axis.before + after - axis.span() + (rounds_up_ ? axis.stride - 1 : 0);
    axis.outputs = room < 0 ? kUnknown : room / axis.stride + 1;
    // Rounding up adds no window that would start past the input.
    if (rounds_up_ && (axis.outputs - 1) * axis.stride >= size + axis.before) --axis.outputs;
  }

  void spread(WindowAxis& axis, int64_t size, int64_t after, int64_t extra, int64_t wanted) const {
    const int64_t whole = (size - 1) * axis.stride + axis.span() + extra;
    if (wanted == kUnknown && is_same()) wanted = size * axis.stride;
    if (auto_pad_ == "VALID") axis.before = after = 0;
    axis.outputs = wanted == kUnknown ? whole - axis.before - after : wanted;
    if (wanted != kUnknown) axis.before = share_before(std::max<int64_t>(whole - wanted, 0));
  }

  int64_t dimensions_ = 0;
  bool is_transposed_;
  bool rounds_up_;
  std::string_view auto_pad_;
  std::vector<int64_t> taps_, strides_, dilations_, pads_, extra_, outputs_;
};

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
