// Operators that cut tensors, or join them.
#include <algorithm>
#include <array>

#include "core/internal/packed.h"
#include "io/src/onnx/node.h"
#include "io/src/onnx/operators/array_ops.h"
#include "nestrnn/core/ops.h"

namespace nestrnn::internal::onnx {
namespace {

Tensor slice_axis(const Tensor& x, int axis, int64_t start, int64_t end, int64_t step) {
  require(step != 0, "a step is zero");
  const int64_t size = x.shape(axis);
  if (size == 0) return x;
  const auto bound = [&](int64_t index, int64_t low, int64_t high) {
    return std::clamp(index < 0 ? index + size : index, low, high);
  };
  step = std::clamp(step, -size, size);
  if (step > 0) {
    start = bound(start, 0, size);
    return slice(x, axis, start, bound(end, start, size), step);
  }
  // A view can't run backwards.
  start = bound(start, 0, size - 1);
  const int64_t count = ceil_div(start - bound(end, -1, start), -step);
  return gather(x, (arange(count) * step + start).to(x.device()), axis);
}

NodeFunction slice_node(Node& node) {
  const std::array settings{node.required_setting("starts", 1), node.required_setting("ends", 2),
                            node.setting("axes", 3), node.setting("steps", 4)};
  return [=](Call& in) {
    const Integers starts = settings[0](in);
    const Integers ends = settings[1](in);
    const Integers axes = settings[2](in);
    const Integers steps = settings[3](in);
    const size_t count = starts.size();
    require(ends.size() == count && (axes.size() == count || axes.size() == 0) &&
                (steps.size() == count || steps.size() == 0),
            "expected as many ends, axes and steps as starts");
    Tensor x = in[0];
    for (size_t i = 0; i < count; ++i) {
      const int axis = checked_axis(axes.size() > 0 ? axes[i] : static_cast<int64_t>(i), x.rank());
      x = slice_axis(x, axis, starts[i], ends[i], steps.size() > 0 ? steps[i] : 1);
    }
    return x;
  };
}

NodeFunction split_node(Node& node) {
  const auto count = static_cast<int64_t>(node.output_count());
  require(node.integer("num_outputs", count) == count, "num_outputs is not its number of outputs");
  return [=, given = node.integer("axis", 0), split = node.setting("split", 1)](Call& in) {
    const int axis = checked_axis(given, in[0].rank());
    const int64_t size = in[0].shape(axis);
    const Integers sizes = split(in);
    require(sizes.size() == 0 || std::ssize(sizes) == count, "expected {} sizes, got {}", count,
            sizes.size());
    int64_t begin = 0;
    for (int64_t i = 0; i < count; ++i) {
      const int64_t part =
          sizes.size() > 0 ? sizes[i] : std::min(ceil_div(size, count), size - begin);
      require(part >= 0 && part <= size - begin && (i + 1 < count || part == size - begin),
              "its parts do not add up to axis {} of {}", axis, in[0]);
      in.set(i, {slice(in[0], axis, begin, begin + part)});
      begin += part;
    }
    return Tensor();
  };
}

NodeFunction concat_node(Node& node) {
  return [axis = node.required<int64_t>("axis")](Call& in) {
    detail::SmallVector<Tensor> parts;
    for (size_t i = 0; i < in.size(); ++i) parts.emplace_back(in[i]);
    return parts.size() == 1 ? in[0] : concat(parts, checked_axis(axis, in[0].rank()));
  };
}

// Where element i of a padded axis comes from, for any i.
int64_t padding_source(std::string_view mode, int64_t i, int64_t size) {
  if (mode == "wrap") return floor_mod(i, size);
  if (mode == "edge" || size == 1) return std::clamp<int64_t>(i, 0, size - 1);
  const int64_t phase = floor_mod(i, 2 * (size - 1));
  return std::min(phase, 2 * (size - 1) - phase);
}

// The modes reflect, edge and wrap. Negative pads crop first, and the padding is taken from what is
// left.
Tensor pad_from_input(const Tensor& given, int axis, int64_t before, int64_t after,
                      std::string_view mode) {
  Tensor x = pad(given, axis, std::min<int64_t>(before, 0), std::min<int64_t>(after, 0));
  if (before <= 0 && after <= 0) return x;
  const int64_t size = x.shape(axis);
  require(size > 0, "an empty axis has nothing to pad with");
  const auto margin = [&](int64_t count, int64_t first) {
    Tensor sources = Tensor::empty({std::max<int64_t>(count, 0)}, DType::int64);
    for (int64_t& source : sources.mutable_data<int64_t>())
      source = padding_source(mode, first++, size);
    return gather(x, sources.to(x.device()), axis);
  };
  return concat({margin(before, -before), x, margin(after, size)}, axis);
}

NodeFunction pad_node(Node& node) {
  return [mode = node.choice("mode", {"constant", "reflect", "edge", "wrap"}),
          number = node.real("value", 0), pads = node.required_setting("pads", 1),
          chosen = node.setting("axes", 3)](Call& in) {
    Tensor x = in[0];
    const Tensor value = in[2].defined() && in[2].size() > 0
                             ? reshape(in[2], {}).to(x.device())
                             : full({}, number, x.dtype(), x.device());
    const Integers sizes = pads(in);
    const Integers axes = chosen(in);
    const size_t count = axes.size() > 0 ? axes.size() : x.rank();
    require(sizes.size() == 2 * count, "expected {} pads, got {}", 2 * count, sizes.size());
    for (size_t i = 0; i < count; ++i) {
      const int axis = checked_axis(axes.size() > 0 ? axes[i] : static_cast<int64_t>(i), x.rank());
      x = mode == "constant" ? pad(x, axis, sizes[i], sizes[count + i], value)
                             : pad_from_input(x, axis, sizes[i], sizes[count + i], mode);
    }
    return x;
  };
}

NodeFunction center_crop_pad(Node& node) {
  return [axes = node.integers("axes")](Call& in) {
    Tensor x = in[0];
    const Integers sizes = integers_in(in[1]);
    const size_t count = axes.empty() ? x.rank() : axes.size();
    require(sizes.size() == count, "expected {} sizes, got {}", count, sizes.size());
    for (size_t i = 0; i < count; ++i) {
      const int axis = checked_axis(axes.empty() ? static_cast<int64_t>(i) : axes[i], x.rank());
      require(sizes[i] >= 0, "axis {} has the size {}", axis, sizes[i]);
      const int64_t added = sizes[i] - x.shape(axis);
      x = pad(x, axis, added / 2, added - added / 2);
    }
    return x;
  };
}

constexpr auto kOperators = std::to_array<Operator>({
    {.name = "CenterCropPad", .make = center_crop_pad, .inputs = 2, .data_inputs = 1},
    {"Concat", concat_node, 1, kMany},
    {.name = "Pad", .make = pad_node, .optional_inputs = 3, .data_inputs = 1},
    {.name = "Slice", .make = slice_node, .optional_inputs = 4, .data_inputs = 1},
    {.name = "Split", .make = split_node, .optional_inputs = 1, .outputs = kMany, .data_inputs = 1},
});

}  // namespace

std::span<const Operator> slicing_operators() { return kOperators; }

}  // namespace nestrnn::internal::onnx
