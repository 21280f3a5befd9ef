// Operators that make constants, or read or change shapes.
#include <algorithm>
#include <array>
#include <bitset>
#include <cmath>

#include "core/internal/backend.h"
#include "io/src/onnx/node.h"
#include "nestrnn/core/ops.h"

namespace nestrnn::internal::onnx {
namespace {

template <class T>
Tensor list_of(const std::vector<T>& values) {
  return Tensor::of<T>(values, {std::ssize(values)});
}

NodeFunction constant(Node& node) {
  Tensor value = node.find<Tensor>("value").value_or(Tensor());
  if (const auto x = node.find<float>("value_float")) value = full({}, *x);
  if (const auto x = node.find<int64_t>("value_int")) value = full({}, *x, DType::int64);
  if (const auto x = node.find<std::vector<float>>("value_floats")) value = list_of(*x);
  if (const auto x = node.find<std::vector<int64_t>>("value_ints")) value = list_of(*x);
  node.refuse_unused_attributes();
  require(value.defined(), "it has no value");
  return [=](Call&) { return value; };
}

NodeFunction constant_of_shape(Node& node) {
  const Tensor value = reshape(node.find<Tensor>("value").value_or(zeros({})), {});
  const Tensor on_device = is_floating(value.dtype()) ? value.to(node.device()) : value;
  return [=](Call& in) { return broadcast_to(on_device, Shape(integers_in(in[0]))); };
}

// The number of elements of a Range. It is computed in the dtype of float inputs, and without
// overflow for integers.
int64_t range_size(const Call& in) {
  require(not_equal(in[2], 0).item<bool>(), "its delta is zero");
  if (is_floating(in[0].dtype())) {
    const auto host = [&](size_t i) { return in[i].to(Device::cpu()); };
    const auto steps = cast((host(1) - host(0)) / host(2), DType::float64).item<double>();
    return convert<int64_t>(std::max(std::ceil(steps), 0.0));
  }
  const int64_t delta = only_integer(in[2]);
  const int64_t low = only_integer(in[delta > 0 ? 0 : 1]);
  const int64_t high = only_integer(in[delta > 0 ? 1 : 0]);
  if (high <= low) return 0;
  const uint64_t step = delta > 0 ? delta : 0 - static_cast<uint64_t>(delta);
  return static_cast<int64_t>((static_cast<uint64_t>(high) - low - 1) / step + 1);
}

NodeFunction range(Node& node) {
  node.accept("stash_type");  // 16-bit floats are always computed in float32
  return [](Call& in) {
    const auto scalar = [&](size_t i) { return reshape(in[i], {}).to(Device::cpu()); };
    return arange(range_size(in), in[0].dtype()) * scalar(2) + scalar(0);
  };
}

NodeFunction identity(Node& /*node*/) {
  return [](Call& in) {
    in.set(0, in.take(0));
    return Tensor();
  };
}

NodeFunction shape_node(Node& node) {
  return [start = node.integer("start", 0), end = node.integer("end", kMaxRank)](Call& in) {
    const int64_t rank = in[0].rank();
    const auto bound = [&](int64_t axis) {
      return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
    };
    const std::span sizes(in[0].shape().begin() + bound(start),
                          std::max<int64_t>(bound(end) - bound(start), 0));
    return Tensor::of<int64_t>(sizes, {std::ssize(sizes)});
  };
}

NodeFunction size_node(Node& /*node*/) {
  return [](Call& in) { return full({}, in[0].size(), DType::int64); };
}

NodeFunction reshape_node(Node& node) {
  return [sizes = node.setting("shape", 1), keeps_zeros = node.flag("allowzero")](Call& in) {
    Shape shape(sizes(in));
    for (int axis = 0; axis < shape.rank() && !keeps_zeros; ++axis) {
      if (shape[axis] == 0) shape[axis] = in[0].shape(axis);
    }
    return reshape(in[0], shape);
  };
}

NodeFunction flatten(Node& node) {
  return [given = node.integer("axis", 1)](Call& in) {
    const Shape& shape = in[0].shape();
    const int axis = given == shape.rank() ? shape.rank() : checked_axis(given, shape.rank());
    const std::span sizes(shape.begin(), shape.end());
    return reshape(in[0],
                   {Shape(sizes.first(axis)).elements(), Shape(sizes.subspan(axis)).elements()});
  };
}

std::bitset<kMaxRank> axis_set(const Integers& axes, int64_t rank) {
  require(rank <= kMaxRank, "expected a rank of at most {}, got {}", kMaxRank, rank);
  std::bitset<kMaxRank> set;
  for (const int64_t axis : axes) set.set(checked_axis(axis, static_cast<int>(rank)));
  require(set.count() == axes.size(), "an axis is named twice");
  return set;
}

NodeFunction squeeze_node(Node& node) {
  return [axes = node.setting("axes", 1)](Call& in) {
    Tensor x = in[0];
    const auto chosen = axis_set(axes(in), x.rank());
    for (int axis = x.rank() - 1; axis >= 0; --axis) {
      if (chosen.none() ? x.shape(axis) == 1 : chosen[axis]) x = squeeze(x, axis);
    }
    return x;
  };
}

NodeFunction unsqueeze(Node& node) {
  return [axes = node.required_setting("axes", 1)](Call& in) {
    Tensor x = in[0];
    const Integers given = axes(in);
    const auto chosen = axis_set(given, x.rank() + std::ssize(given));
    for (int axis = 0; axis < kMaxRank; ++axis) {
      if (chosen[axis]) x = expand_dims(x, axis);
    }
    return x;
  };
}

NodeFunction transpose_node(Node& node) {
  return [order = Axes(node.integers("perm"))](Call& in) { return transpose(in[0], order); };
}

// Unlike broadcast_to, Expand keeps the input's size where the target shape has 1, or has no axis.
NodeFunction expand(Node& node) {
  return [sizes = node.setting("shape", 1)](Call& in) {
    Shape shape(sizes(in));
    for (int axis = -1; axis >= -in[0].rank(); --axis) {
      if (shape.rank() < -axis) shape = shape.with_axis(0, 1);
      if (shape[axis] == 1) shape[axis] = in[0].shape(axis);
    }
    return broadcast_to(in[0], shape);
  };
}

NodeFunction tile_node(Node& node) {
  return [counts = node.setting("repeats", 1)](Call& in) { return tile(in[0], Shape(counts(in))); };
}

constexpr auto kOperators = std::to_array<Operator>({
    {"Constant", constant, 0},
    {.name = "ConstantOfShape", .make = constant_of_shape, .data_inputs = 0},
    {.name = "Expand", .make = expand, .inputs = 2, .data_inputs = 1},
    {"Flatten", flatten},
    {.name = "Identity", .make = identity, .data_inputs = 0},
    {.name = "Range", .make = range, .inputs = 3, .data_inputs = 0},
    {.name = "Reshape", .make = reshape_node, .inputs = 2, .data_inputs = 1},
    {.name = "Shape", .make = shape_node, .data_inputs = 0},
    {.name = "Size", .make = size_node, .data_inputs = 0},
    {.name = "Squeeze", .make = squeeze_node, .optional_inputs = 1, .data_inputs = 1},
    {.name = "Tile", .make = tile_node, .inputs = 2, .data_inputs = 1},
    {"Transpose", transpose_node},
    {.name = "Unsqueeze", .make = unsqueeze, .optional_inputs = 1, .data_inputs = 1},
});

}  // namespace

std::span<const Operator> shape_operators() { return kOperators; }

}  // namespace nestrnn::internal::onnx
