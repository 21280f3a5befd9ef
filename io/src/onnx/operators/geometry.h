#pragma once

#include <algorithm>
#include <string_view>
#include <vector>

#include "core/internal/packed.h"
#include "core/internal/windows.h"
#include "io/src/onnx/node.h"

namespace nestrnn::internal::onnx {

/// The attributes that place windows. Each list is empty, or has its numbers for every axis.
class Geometry {
 public:
  /// An attribute that carry_state adds: a spatial axis, and its padding before and after, which
  /// hold whatever the others say.
  static constexpr std::string_view kStreamedPads = "nestrnn.pads";

  static void check_dimensions(int64_t count) {
    if (count < 1 || count > 2)
      fail(ErrorCode::unsupported, "expected one or two spatial dimensions, got {}", count);
  }

  explicit Geometry(Node& node)
      : is_transposed_(node.op() == "ConvTranspose"),
        rounds_up_(node.op() == "MaxPool" && node.flag("ceil_mode")),
        auto_pad_(node.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"})),
        taps_(list(node, "kernel_shape", 1)),
        strides_(list(node, "strides", 1)),
        dilations_(list(node, "dilations", 1)),
        pads_(list(node, "pads", 0, 2)),
        streamed_(node.integers(kStreamedPads)) {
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
      if (!streamed_.empty() && streamed_[0] == i) {
        place_streamed(axis, size);
      } else if (is_transposed_) {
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
  static constexpr int64_t kLargest = int64_t{1} << 30;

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

  void place_streamed(WindowAxis& axis, int64_t size) const {
    axis.before = streamed_[1];
    axis.outputs = is_transposed_
                       ? (size - 1) * axis.stride + axis.span() - axis.before - streamed_[2]
                       : (size - axis.span() + axis.stride) / axis.stride;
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
  std::vector<int64_t> taps_, strides_, dilations_, pads_, streamed_, extra_, outputs_;
};

}  // namespace nestrnn::internal::onnx
