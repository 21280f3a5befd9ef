// Symbolic shapes, for the operators that exporters put around and inside recurrences.
#include <algorithm>

#include "io/src/onnx/node.h"
#include "io/src/onnx/recurrences/facts.h"

namespace nestrnn::internal::onnx::recurrences {
namespace {

using Inferred = std::optional<Dims>;

// In these lists, each name has a space on both sides.
constexpr std::string_view kKeepShape =
    " Abs BatchNormalization Cast CastLike Celu Clip Cos CumSum Dropout Elu Erf Exp Gelu "
    "GroupNormalization HardSigmoid HardSwish InstanceNormalization IsNaN LayerNormalization "
    "LeakyRelu Log LogSoftmax LpNormalization Mish Neg Not PRelu Reciprocal Relu ReverseSequence "
    "RMSNormalization Round Selu Sigmoid Sign Sin Softmax Softplus Softsign Sqrt Swish Tanh ";
constexpr std::string_view kBroadcast =
    " Add And Div Equal Greater GreaterOrEqual Less LessOrEqual Max Mean Min Mul Or Pow Sub Sum "
    "Where ";

Dims broadcast(Dims a, Dims b, Facts& facts) {
  if (a.size() < b.size()) std::swap(a, b);
  for (size_t axis = a.size() - b.size(); const Dim other : b) {
    Dim& dim = a[axis++];
    if (dim == other || other == Dim{1}) continue;
    if (dim == Dim{1} || (dim.is_symbol && !other.is_symbol)) {
      dim = other;
    } else if (dim.is_symbol) {
      dim = facts.new_symbol();
    } else {
      require(other.is_symbol, "the shapes don't broadcast");
    }
  }
  return a;
}

// What a Slice takes of each axis. `begin` is empty if it is unknown, or indices are skipped.
struct AxisSlice {
  std::optional<int64_t> begin;
  std::optional<Dim> size;
};

std::optional<std::vector<AxisSlice>> axis_slices_of(const Fact& value) {
  const Fact& x = value.input(0);
  const auto starts = value.setting("starts", 1);
  const auto ends = value.setting("ends", 2);
  const auto axes = value.setting("axes", 3);
  const auto steps = value.setting("steps", 4);
  if (!x.shape || !starts || !ends || !axes || !steps || starts->size() != ends->size() ||
      (!axes->empty() && axes->size() != ends->size()) ||
      (!steps->empty() && steps->size() != ends->size()))
    return std::nullopt;
  std::vector<AxisSlice> slices;
  for (const Dim size : *x.shape) slices.push_back({0, size});
  std::set<int> seen;
  for (size_t i = 0; i < starts->size(); ++i) {
    const int axis = checked_axis(axes->empty() ? static_cast<int64_t>(i) : (*axes)[i], x.rank());
    if (!seen.insert(axis).second) return std::nullopt;
    const Dim size = x.dim(axis);
    const auto clamped = [&](int64_t index) {
      return std::clamp<int64_t>(index < 0 ? index + size.value : index, 0, size.value);
    };
    // tf2onnx writes the largest int32 for "to the end".
    const bool is_whole = (*starts)[i] == 0 && (*ends)[i] >= INT32_MAX;
    if (is_flip(value, axis)) {
      slices[axis].begin.reset();
    } else if ((!steps->empty() && (*steps)[i] != 1) || (size.is_symbol && !is_whole)) {
      slices[axis] = {};
    } else if (!size.is_symbol) {
      const int64_t begin = clamped((*starts)[i]);
      slices[axis] = {begin, Dim{std::max<int64_t>(clamped((*ends)[i]) - begin, 0)}};
    }
  }
  return slices;
}

Inferred reshape_shape(const Fact& value, Facts& facts) {
  const Fact& x = value.input(0);
  Inferred shape = value.input(1).elements;
  if (!shape || (value.attribute("allowzero", 0) != 0 && std::ranges::count(*shape, Dim{0}) > 0))
    return std::nullopt;
  for (int axis = 0; Dim & dim : *shape) {
    if (dim == Dim{0}) dim = axis < x.rank() ? x.dim(axis) : facts.new_symbol();
    require(dim.value >= -1, "a size is negative");
    ++axis;
  }
  const auto open = std::ranges::find(*shape, Dim{-1});
  if (open == shape->end()) return shape;
  require(std::ranges::count(*shape, Dim{-1}) == 1, "two sizes are left open");
  // The size that -1 stands for is known if all the others cancel.
  Dims rest = x.dims();
  std::erase(rest, Dim{1});
  bool cancels = x.shape.has_value();
  for (const Dim dim : *shape) {
    if (dim == Dim{-1} || dim == Dim{1}) continue;
    const auto found = std::ranges::find(rest, dim);
    cancels = cancels && found != rest.end();
    if (cancels) rest.erase(found);
  }
  if (rest.empty()) rest.push_back({1});
  *open = cancels && rest.size() == 1 ? rest[0] : facts.new_symbol();
  return shape;
}

// Squeeze, Unsqueeze and the reductions.
Inferred shape_with_axes(const Fact& value) {
  const auto axes = value.setting("axes", 1);
  if (!axes || axes->empty()) return std::nullopt;
  Dims shape = value.input(0).dims();
  const bool adds = value.is("Unsqueeze");
  std::set<int> chosen;
  for (const int64_t axis : *axes)
    chosen.insert(checked_axis(axis, static_cast<int>(shape.size() + (adds ? axes->size() : 0))));
  if (chosen.size() != axes->size()) return std::nullopt;
  const bool keeps = !value.is("Squeeze") && value.attribute("keepdims", 1) != 0;
  for (int removed = 0; const int axis : chosen) {
    if (adds) {
      shape.insert(shape.begin() + axis, {1});
    } else if (keeps) {
      shape[axis] = {1};
    } else {
      shape.erase(shape.begin() + axis - removed++);
    }
  }
  return shape;
}

Inferred transpose_shape(const Fact& value, Facts& facts) {
  const Fact& x = value.input(0);
  const auto order = value.setting("perm", 1);
  if (!order || (order->empty() && !x.shape)) return std::nullopt;
  if (order->empty()) return Dims(x.shape->rbegin(), x.shape->rend());
  Dims shape;
  for (const int64_t axis : *order)
    shape.push_back(x.shape ? x.dim(checked_axis(axis, x.rank())) : facts.new_symbol());
  return shape;
}

Inferred concat_shape(const Fact& value, Facts& facts) {
  const int axis = value.axis();
  if (axis < 0) return std::nullopt;
  Dims shape = value.input(0).dims();
  for (const Fact* part : value.inputs.subspan(1)) {
    if (part->rank() != std::ssize(shape)) return std::nullopt;
    const Dim size = part->dim(axis);
    const bool is_known = !size.is_symbol && !shape[axis].is_symbol &&
                          std::max(size.value, shape[axis].value) <= INT32_MAX;
    shape[axis] = is_known ? Dim{shape[axis].value + size.value} : facts.new_symbol();
  }
  return shape;
}

// Windows, padding and recurrent nodes.
Inferred layer_shape(const Fact& value, Facts& facts) {
  const Fact& x = value.input(0);
  const Fact& y = value.input(1);
  Dims shape = x.dims();
  if (is_one_of(*value.node, " AveragePool Conv LpPool MaxPool ") && x.rank() > 2) {
    if (value.is("Conv")) shape[1] = y.rank() > 0 ? y.dim(0) : facts.new_symbol();
    for (Dim& dim : std::span(shape).subspan(2)) dim = facts.new_symbol();
  } else if (const auto pads = value.setting("pads", 1); value.is("Pad")) {
    const bool is_known = pads && pads->size() == 2 * shape.size() && value.inputs.size() < 4;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (!is_known || (*pads)[axis] != 0 || (*pads)[shape.size() + axis] != 0)
        shape[axis] = facts.new_symbol();
    }
  } else if (const Fact& r = value.input(2); value.node->is_recurrent() && x.rank() == 3 &&
                                             r.rank() == 3 && value.attribute("layout", 0) == 0) {
    shape = {x.dim(0), r.dim(0), x.dim(1), r.dim(2)};
  } else {
    return std::nullopt;
  }
  return shape;
}

// For operators whose first input has a known rank.
Inferred from_first_input(const Fact& value, Facts& facts) {
  const Fact& x = value.input(0);
  const Fact& y = value.input(1);
  Dims shape = x.dims();
  if (is_one_of(*value.node, kKeepShape)) return shape;
  if (is_one_of(*value.node, " Squeeze Unsqueeze ") || value.node->op.starts_with("Reduce"))
    return shape_with_axes(value);
  if (value.is("Concat")) return concat_shape(value, facts);
  if (value.is("Shape")) {
    const Inferred elements = infer_elements(value);
    return elements ? Inferred(Dims{{std::ssize(*elements)}}) : std::nullopt;
  }
  if (value.is("Expand") && y.elements) return broadcast(shape, *y.elements, facts);
  if (value.is("Gather") && y.shape && value.axis() >= 0) {
    shape.insert(shape.erase(shape.begin() + value.axis()), y.shape->begin(), y.shape->end());
  } else if (value.is("MatMul") && x.rank() > 0 && y.rank() == 2) {
    shape.back() = y.dim(1);
  } else if (value.is("Gemm") && x.rank() == 2 && y.rank() == 2) {
    shape = {x.dim(value.attribute("transA", 0) != 0 ? 1 : 0),
             y.dim(value.attribute("transB", 0) != 0 ? 0 : 1)};
  } else if (value.is("Slice")) {
    const auto slices = axis_slices_of(value);
    for (size_t axis = 0; axis < shape.size(); ++axis)
      shape[axis] = (slices ? (*slices)[axis].size : std::nullopt).value_or(facts.new_symbol());
  } else {
    return layer_shape(value, facts);
  }
  return shape;
}

}  // namespace

bool is_flip(const Fact& value, int axis) {
  using List = std::vector<int64_t>;
  if (!value.is("Slice")) return false;
  const auto ends = value.setting("ends", 2);
  return value.setting("starts", 1) == List{-1} && value.setting("steps", 4) == List{-1} &&
         value.setting("axes", 3) == List{axis} && ends && ends->size() == 1 &&
         ends->front() <= -INT32_MAX;
}

std::optional<Range> range_of(const Fact& value) {
  if (value.is("Split") && value.time_slice && value.time_slice->index)
    return Range{value.time_slice->axis, *value.time_slice->index};
  const auto slices = value.is("Slice") && value.shape ? axis_slices_of(value) : std::nullopt;
  if (!slices) return std::nullopt;
  std::optional<Range> range;
  for (int axis = 0; const auto& [begin, size] : *slices) {
    if (!begin || size != value.input(0).dim(axis)) {
      if (range || !begin) return std::nullopt;
      range = {axis, *begin};
    }
    ++axis;
  }
  return range.value_or(Range{value.rank() - 1, 0});
}

Inferred infer_shape(const Fact& value, Facts& facts) {
  if (value.is("Transpose")) return transpose_shape(value, facts);
  if (value.is("Reshape")) return reshape_shape(value, facts);
  if (value.is("ConstantOfShape")) return value.input(0).elements;
  if (!value.input(0).shape) return std::nullopt;
  if (!is_one_of(*value.node, kBroadcast)) return from_first_input(value, facts);
  Dims shape;
  for (const Fact* input : value.inputs) {
    if (!input->shape) return std::nullopt;
    shape = broadcast(shape, *input->shape, facts);
  }
  return shape;
}

Inferred infer_elements(const Fact& value) {
  const Fact& x = value.input(0);
  if (value.is("Shape") && x.shape) {
    const auto bound = [&](std::string_view name, int64_t otherwise) {
      const int64_t axis = value.attribute(name, otherwise);
      return x.shape->begin() + std::clamp<int64_t>(axis < 0 ? axis + x.rank() : axis, 0, x.rank());
    };
    return Dims(bound("start", 0), std::max(bound("start", 0), bound("end", x.rank())));
  }
  if (!x.elements) return std::nullopt;
  if (is_one_of(*value.node, " Reshape Squeeze Unsqueeze ")) return x.elements;
  if (value.is("Cast")) {
    const auto fits = [](Dim dim) { return dim.value >= INT32_MIN && dim.value <= INT32_MAX; };
    const bool is_exact =
        is_integer(dtype_from(value.attribute("to", 0))) && std::ranges::all_of(*x.elements, fits);
    return is_exact ? x.elements : std::nullopt;
  }
  Dims elements;
  if (const Inferred& indices = value.input(1).elements; value.is("Gather") && indices) {
    for (const Dim index : *indices) {
      if (index.is_symbol) return std::nullopt;
      elements.push_back((*x.elements)[checked_index(index.value, std::ssize(*x.elements))]);
    }
  } else if (const std::optional<Range> range = range_of(value)) {
    const auto first = x.elements->begin() + range->begin;
    elements.assign(first, first + value.width());
  } else if (value.is("Concat") && value.width() <= kMaxRank) {
    for (const Fact* part : value.inputs) {
      if (!part->elements) return std::nullopt;
      elements.insert(elements.end(), part->elements->begin(), part->elements->end());
    }
  } else {
    return std::nullopt;
  }
  return elements;
}

}  // namespace nestrnn::internal::onnx::recurrences
