#pragma once

#include <algorithm>
#include <string_view>
#include <vector>

#include "core/internal/packed.h"
#include "core/internal/windows.h"
#include "io/src/onnx/node.h"

namespace nestrnn::internal::onnx {

/// The window attributes of a convolution or pool: kernel_shape, strides, dilations and padding.
/// Each list is empty, or has values for every spatial axis.
class Geometry {
 public:
  /// An attribute that carry_state adds: a spatial axis, and its padding before and after. It
  /// overrides the other padding attributes on that axis.
  static constexpr std::string_view kStreamedPads = "nestrnn.pads";

  struct Axis : WindowAxis {
    int64_t after = 0;  // the requested padding; the last window may reach past it
  };
  using Axes = std::vector<Axis>;

  explicit Geometry(Node& node)
      : is_transposed_(node.op() == "ConvTranspose"),
        ceil_mode_(node.op().ends_with("Pool") && node.flag("ceil_mode")),
        auto_pad_(node.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"})),
        taps_(list(node, "kernel_shape", 1)),
        strides_(list(node, "strides", 1)),
        dilations_(list(node, "dilations", 1)),
        pads_(list(node, "pads", 0, 2)),
        streamed_(node.integers(kStreamedPads)) {
    if (!is_transposed_) return;
    output_padding_ = list(node, "output_padding", 0);
    outputs_ = list(node, "output_shape", 0);
  }

  const std::vector<int64_t>& taps() const { return taps_; }
  int64_t last_stride() const { return strides_.empty() ? 1 : strides_.back(); }

  /// The axis of x that carry_state streams, or -1.
  int64_t streamed_axis() const { return streamed_.empty() ? -1 : 2 + streamed_[0]; }

  /// The windows of a pool, whose sizes are kernel_shape.
  Axes windows_for(const Shape& x) const { return windows_for(x, Shape(taps_)); }

  /// The windows along each spatial axis of x. `taps` ends with a kernel size for each axis.
  Axes windows_for(const Shape& x, const Shape& taps) const {
    const int count = x.rank() - 2;
    require(count > 0 && count <= taps.rank(), "the windows {} don't fit an input of shape {}",
            taps, x);
    require(dimensions_ == 0 || dimensions_ == count,
            "its attributes are for {} dimensions, got {}", dimensions_, x);
    Axes windows(count);
    for (int i = 0; i < count; ++i) {
      const auto at = [&](const std::vector<int64_t>& values, int64_t otherwise, int skip = 0) {
        return values.empty() ? otherwise : values[skip + i];
      };
      Axis& axis = windows[i];
      axis = {{taps[i - count], at(strides_, 1), at(dilations_, 1), at(pads_, 0)},
              at(pads_, 0, count)};
      const int64_t size = x[2 + i];
      require(axis.taps == at(taps_, axis.taps), "kernel_shape is not that of the weights, {}",
              taps);
      require(size >= 0 && size <= kMaxSize && axis.taps > 0 && axis.taps <= kMaxSize,
              "can't place the windows {} on the shape {}", taps, x);
      if (!streamed_.empty() && streamed_[0] == i) {
        resolve_streamed(axis, size);
      } else if (is_transposed_) {
        resolve_transposed(axis, size, at(output_padding_, 0), at(outputs_, kUnknown));
      } else {
        resolve_forward(axis, size);
      }
      require(axis.outputs >= 0 && axis.outputs <= kMaxSize,
              "the windows don't fit an input of shape {}", x);
    }
    return windows;
  }

 private:
  static constexpr int64_t kMaxSize = int64_t{1} << 30;

  std::vector<int64_t> list(Node& node, std::string_view name, int64_t lowest, int64_t each = 1) {
    std::vector<int64_t> values = node.integers(name);
    if (values.empty()) return values;
    const int64_t count = std::ssize(values) / each;
    require(count * each == std::ssize(values) && (dimensions_ == 0 || dimensions_ == count),
            "{} has the wrong number of values", name);
    dimensions_ = count;
    for (const int64_t value : values)
      require(value >= lowest && value <= kMaxSize, "{} has the value {}", name, value);
    return values;
  }

  bool is_same() const { return auto_pad_.starts_with("SAME"); }

  // If the total padding is odd, the extra element goes last with SAME_UPPER, and otherwise first.
  int64_t padding_before(int64_t total) const {
    return auto_pad_ == "SAME_UPPER" ? total >> 1 : total - (total >> 1);
  }

  void resolve_streamed(Axis& axis, int64_t size) const {
    axis.before = streamed_[1];
    axis.after = streamed_[2];
    axis.outputs = is_transposed_
                       ? (size - 1) * axis.stride + axis.span() - axis.before - axis.after
                       : (size - axis.span() + axis.stride) / axis.stride;
  }

  void resolve_forward(Axis& axis, int64_t size) const {
    if (is_same()) {
      axis.outputs = ceil_div(size, axis.stride);
      const int64_t total = std::max<int64_t>(axis.reach() - size, 0);
      axis.before = padding_before(total);
      axis.after = total - axis.before;
      return;
    }
    if (auto_pad_ == "VALID") axis.before = axis.after = 0;
    const int64_t room =
        size + axis.before + axis.after - axis.span() + (ceil_mode_ ? axis.stride - 1 : 0);
    axis.outputs = room < 0 ? kUnknown : room / axis.stride + 1;
    // Rounding up adds no window that would start past the input.
    if (ceil_mode_ && (axis.outputs - 1) * axis.stride >= size + axis.before) --axis.outputs;
  }

  void resolve_transposed(Axis& axis, int64_t size, int64_t output_padding, int64_t wanted) const {
    const int64_t whole = (size - 1) * axis.stride + axis.span() + output_padding;
    if (wanted == kUnknown && is_same()) wanted = size * axis.stride;
    if (auto_pad_ == "VALID") axis.before = axis.after = 0;
    axis.outputs = wanted == kUnknown ? whole - axis.before - axis.after : wanted;
    if (wanted != kUnknown) axis.before = padding_before(std::max<int64_t>(whole - wanted, 0));
  }

  int64_t dimensions_ = 0;
  bool is_transposed_;
  bool ceil_mode_;
  std::string_view auto_pad_;
  std::vector<int64_t> taps_, strides_, dilations_, pads_, streamed_, output_padding_, outputs_;
};

/// The windows of the last two axes, for the kernels, which take images. A sequence is an image of
/// one line.
inline Windows last_two(const Geometry::Axes& axes) {
  if (axes.size() == 1) return {WindowAxis(), axes[0]};
  return {axes[axes.size() - 2], axes.back()};
}

}  // namespace nestrnn::internal::onnx
