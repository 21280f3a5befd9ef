// Resize and Upsample, as a weighted sum of gathers along one axis after another.
#include <algorithm>
#include <array>
#include <cmath>

#include "core/internal/budgets.h"
#include "core/internal/graph_ops.h"
#include "core/internal/row_ops.h"
#include "io/src/onnx/node.h"
#include "io/src/onnx/operators/array_ops.h"
#include "nestrnn/core/ops.h"

namespace nestrnn::internal::onnx {
namespace {

struct ResizedAxis {
  int axis;
  double inputs;
  double outputs = inputs;
  double scale = 1;
  double start = 0;  // of the region of interest, as fractions of the axis
  double end = 1;
};

std::vector<double> numbers_in(const Tensor& x) {
  return x.defined() ? cast(x, DType::float64).to_vector<double>() : std::vector<double>();
}

// Scales are float32, in which 10 * 0.7 is 7. A product that is whole at that precision counts as
// whole, as it does for the frameworks that export them.
double round_to_float32(double x) { return std::abs(x) < 0x1p20 ? static_cast<float>(x) : x; }

class Resize {
 public:
  explicit Resize(Node& node)
      : is_before_opset_11_(node.op() == "Upsample" || node.opset() < 11),
        mode_(node.choice("mode", {"nearest", "linear", "bilinear", "cubic"})),
        listed_scales_(node.find<std::vector<float>>("scales")) {
    if (is_before_opset_11_) return;
    transform_ =
        node.choice("coordinate_transformation_mode",
                    {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                     "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"});
    rounding_ =
        node.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"});
    aspect_ = node.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
    axes_ = node.integers("axes");
    cubic_a_ = node.real("cubic_coeff_a", -0.75F);
    extrapolation_value_ = node.real("extrapolation_value", 0);
    excludes_outside_ = node.flag("exclude_outside");
    antialias_ = node.flag("antialias");
  }

  Tensor operator()(Call& in) const {
    const DType dtype = in[0].dtype();
    const bool rounds = !is_floating(dtype) && mode_ != "nearest";
    const std::vector<ResizedAxis> axes = resized_axes(in);
    Tensor y = rounds ? cast(in[0], DType::float64) : in[0];
    for (const ResizedAxis& axis : axes) y = resized(y, axis);
    for (const ResizedAxis& axis : axes) y = extrapolated(y, axis);
    return rounds ? cast(math_function(UnaryOp::round, y), dtype) : y;
  }

 private:
  bool crops() const { return transform_ == "tf_crop_and_resize"; }

  std::vector<ResizedAxis> resized_axes(const Call& in) const {
    const Tensor& x = in[0];
    std::vector<ResizedAxis> axes;
    for (int i = 0; i < (axes_.empty() ? x.rank() : std::ssize(axes_)); ++i) {
      const int axis = axes_.empty() ? i : checked_axis(axes_[i], x.rank());
      require(std::ranges::count(axes, axis, &ResizedAxis::axis) == 0, "an axis is named twice");
      axes.push_back({axis, static_cast<double>(x.shape(axis))});
    }
    const std::vector<double> scales =
        listed_scales_ ? std::vector<double>(listed_scales_->begin(), listed_scales_->end())
                       : numbers_in(in[is_before_opset_11_ ? 1 : 2]);
    const std::vector<double> sizes = numbers_in(in[3]);
    const std::vector<double> region = numbers_in(crops() ? in[1] : Tensor());
    require((scales.empty() || sizes.empty()) && scales.size() + sizes.size() == axes.size(),
            "expected either {} scales or as many sizes, got {} and {}", axes.size(), scales.size(),
            sizes.size());
    require(!crops() || region.size() == 2 * axes.size(), "roi: expected {} values, got {}",
            2 * axes.size(), region.size());
    for (size_t i = 0; ResizedAxis & axis : axes) {
      if (crops()) std::tie(axis.start, axis.end) = std::pair(region[i], region[axes.size() + i]);
      require(sizes.empty() ? scales[i] > 0 : sizes[i] >= 0, "axis {} has the {} {}", axis.axis,
              sizes.empty() ? "scale" : "size", sizes.empty() ? scales[i] : sizes[i]);
      axis.outputs =
          sizes.empty() ? std::floor(round_to_float32(axis.inputs * scales[i])) : sizes[i];
      axis.scale = sizes.empty() ? scales[i] : sizes[i] / axis.inputs;
      ++i;
    }
    if (!sizes.empty() && aspect_ != "stretch") keep_aspect_ratio(axes);
    for (const ResizedAxis& axis : axes) {
      require(axis.outputs < 0x1p40 && (axis.inputs > 0 || axis.outputs == 0) &&
                  std::isfinite(axis.start + axis.end),
              "axis {} of {} can't be resized to {}", axis.axis, x, axis.outputs);
    }
    return axes;
  }

  void keep_aspect_ratio(std::vector<ResizedAxis>& axes) const {
    const auto [least, most] = std::ranges::minmax(axes, {}, &ResizedAxis::scale);
    for (ResizedAxis& axis : axes) {
      axis.scale = aspect_ == "not_larger" ? least.scale : most.scale;
      axis.outputs = std::floor(axis.scale * axis.inputs + 0.5);
    }
  }

  // Where output i lies in the input.
  double source(const ResizedAxis& axis, int64_t index) const {
    const auto i = static_cast<double>(index);
    const double last = axis.inputs - 1;
    const bool is_single = axis.outputs <= 1;
    if (crops()) {
      const double fraction = is_single ? 0.5 : i / (axis.outputs - 1);
      return round_to_float32((axis.start + fraction * (axis.end - axis.start)) * last);
    }
    if (transform_ == "align_corners") return is_single ? 0 : i * last / (axis.outputs - 1);
    if (transform_ == "asymmetric") return i / axis.scale;
    if (transform_ == "tf_half_pixel_for_nn") return (i + 0.5) / axis.scale;
    if (transform_ == "pytorch_half_pixel" && is_single) return 0;
    const double shift =
        transform_ == "half_pixel_symmetric" ? (axis.inputs - axis.outputs / axis.scale) / 2 : 0;
    return shift + (i + 0.5) / axis.scale - 0.5;
  }

  int64_t nearest(const ResizedAxis& axis, int64_t index) const {
    const double at = round_to_float32(source(axis, index));
    double whole = std::floor(at);
    // Opset 10 doesn't say how to round. This is ONNX Runtime's way, and that of ONNX's own tests.
    if (rounding_ == "ceil" || (is_before_opset_11_ && axis.scale < 1)) whole = std::ceil(at);
    if (rounding_ == "round_prefer_floor") whole = std::ceil(at - 0.5);
    if (rounding_ == "round_prefer_ceil") whole = std::floor(at + 0.5);
    return static_cast<int64_t>(std::clamp(whole, 0.0, axis.inputs - 1));
  }

  // Whether the resize just repeats each input element, a form that the time rules can follow.
  bool repeats(const ResizedAxis& axis) const {
    if (axis.scale != std::floor(axis.scale) || axis.outputs != axis.inputs * axis.scale ||
        transform_ == "align_corners" || crops())
      return false;
    const auto times = static_cast<int64_t>(axis.scale);
    return nearest(axis, times - 1) == 0 && (axis.inputs == 1 || nearest(axis, times) == 1);
  }

  // The weight of an input at this distance.
  double kernel(double distance) const {
    const double d = std::abs(distance);
    if (mode_ != "cubic") return std::max(1 - d, 0.0);
    if (d <= 1) return ((cubic_a_ + 2) * d - (cubic_a_ + 3)) * d * d + 1;
    return d < 2 ? cubic_a_ * (((d - 5) * d + 8) * d - 4) : 0;
  }

  Tensor interpolated(const Tensor& x, const ResizedAxis& axis) const {
    const double filter_scale = antialias_ ? std::min(axis.scale, 1.0) : 1;
    const auto radius = static_cast<int64_t>(std::ceil((mode_ == "cubic" ? 2 : 1) / filter_scale));
    const auto count = static_cast<int64_t>(axis.outputs);
    Tensor indices = Tensor::empty({2 * radius, count}, DType::int64);
    Tensor weights = Tensor::empty({2 * radius, count}, DType::float64);
    const std::span index = indices.mutable_data<int64_t>();
    const std::span weight = weights.mutable_data<double>();
    for (int64_t i = 0; i < count; ++i) {
      const double at = std::clamp(source(axis, i), -1.0, axis.inputs);
      for (int64_t tap = 0; tap < 2 * radius; ++tap) {
        const double input = std::floor(at) + static_cast<double>(tap + 1 - radius);
        const double inside = std::clamp(input, 0.0, axis.inputs - 1);
        index[tap * count + i] = static_cast<int64_t>(inside);
        weight[tap * count + i] =
            excludes_outside_ && input != inside ? 0 : kernel((input - at) * filter_scale);
      }
    }
    weights = cast(weights / reduce_sum(weights, {{0}}), x.dtype()).to(x.device());
    indices = indices.to(x.device());
    Tensor sum;
    for (int64_t tap = 0; tap < 2 * radius; ++tap) {
      Deadline::check();
      const Tensor term = gather(x, index_along(indices, 0, tap), axis.axis) *
                          along(index_along(weights, 0, tap), axis.axis, x.rank());
      sum = tap == 0 ? term : sum + term;
    }
    return sum;
  }

  Tensor resized(const Tensor& x, const ResizedAxis& axis) const {
    if (axis.outputs == 0) return slice(x, axis.axis, 0, 0);
    if (axis.scale == 1 && axis.outputs == axis.inputs && axis.start == 0 && axis.end == 1)
      return x;
    if (mode_ != "nearest") return interpolated(x, axis);
    if (repeats(axis)) return repeat(x, axis.axis, static_cast<int64_t>(axis.scale));
    Tensor indices = Tensor::empty({static_cast<int64_t>(axis.outputs)}, DType::int64);
    for (int64_t i = 0; int64_t& index : indices.mutable_data<int64_t>())
      index = nearest(axis, i++);
    return gather(x, indices.to(x.device()), axis.axis);
  }

  Tensor extrapolated(const Tensor& y, const ResizedAxis& axis) const {
    if (std::min(axis.start, axis.end) >= 0 && std::max(axis.start, axis.end) <= 1) return y;
    Tensor inside = Tensor::empty({y.shape(axis.axis)}, DType::boolean);
    for (int64_t i = 0; bool& is_inside : inside.mutable_data<bool>()) {
      const double at = source(axis, i++);
      is_inside = at >= 0 && at <= axis.inputs - 1;
    }
    return where(along(inside.to(y.device()), axis.axis, y.rank()), y,
                 cast(full({}, extrapolation_value_, DType::float32, y.device()), y.dtype()));
  }

  bool is_before_opset_11_;
  std::string_view mode_;
  std::optional<std::vector<float>> listed_scales_;
  std::string_view transform_ = "asymmetric";
  std::string_view rounding_ = "floor";
  std::string_view aspect_ = "stretch";
  std::vector<int64_t> axes_;
  double cubic_a_ = -0.75;
  float extrapolation_value_ = 0;
  bool excludes_outside_ = false;
  bool antialias_ = false;
};

NodeFunction resize_or_upsample(Node& node) { return Resize(node); }

constexpr auto kOperators = std::to_array<Operator>({
    {.name = "Resize", .make = resize_or_upsample, .optional_inputs = 3, .data_inputs = 1},
    {.name = "Upsample", .make = resize_or_upsample, .optional_inputs = 1, .data_inputs = 1},
});

}  // namespace

std::span<const Operator> resize_operators() { return kOperators; }

}  // namespace nestrnn::internal::onnx
