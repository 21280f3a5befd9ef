// Operators that make indices, or read and write by them.
#include "support/random_nodes.h"

namespace nestrnn::test {
namespace {

using Value = GraphValue;
using Values = GraphBuilder::Values;
using Ints = GraphBuilder::Ints;

// Constant, unless the recipe's name ends in "by data". Negative ones count from the end.
Value indices(GraphBuilder& g, const std::string& name, const Shape& shape, int64_t size) {
  if (name.ends_with("by data")) return g.computed_integers(shape, -size, size - 1);
  Ints values(shape.elements());
  for (int64_t& value : values) value = g.between(-size, size - 1);
  return g.constant(Tensor::of<int64_t>(values, shape));
}

// The same along `axis`, with no repeats: the result of a plain scatter is otherwise undefined.
Value distinct_indices(GraphBuilder& g, const std::string& name, const Shape& shape, int axis,
                       int64_t size) {
  const Ints order = g.permutation(size);
  Shape line = shape;
  for (int i = 0; i < line.rank(); ++i) line[i] = i == axis ? shape[i] : 1;
  const Tensor first = Tensor::of<int64_t>(std::span(order).first(shape[axis]), line);
  Value fixed = g.constant(broadcast_to(first, shape));
  if (!name.ends_with("by data")) return fixed;
  const Value moved = g.apply("Add", {fixed, g.computed_integers({}, 0, size - 1)});
  return g.apply("Mod", {moved, g.scalar(size, DType::int64)});
}

Value gathered(GraphBuilder& g, const Value& x, const Value& picks, int axis) {
  Shape shape = x.shape.without_axis(axis);
  for (int i = 0; i < picks.rank(); ++i) shape = shape.with_axis(axis + i, picks.shape[i]);
  return g.node("Gather", {x, picks}, shape, {{"axis", g.spelled(axis, x.rank())}});
}

void gather_slices(GraphBuilder& g, const std::string& name) {
  const bool is_table = name.ends_with("by data") && g.chance(0.3);
  const Value x = is_table ? g.constant(g.tensor(g.shape(2))) : g.any();
  const int axis = g.axis(x);
  const auto shape = g.one_of<Shape>({{}, {1}, {2}, {5}, {2, 3}});
  Value picks = indices(g, name, shape, x.shape[axis]);
  if (g.chance(0.3)) picks = g.cast(picks, DType::int32);
  g.keep(gathered(g, x, picks, axis));
}

void gather_elements(GraphBuilder& g, const std::string& name) {
  const Value x = g.any();
  const int axis = g.axis(x);
  Shape shape = x.shape;
  shape[axis] = g.between(1, 4);
  g.keep(g.node("GatherElements", {x, indices(g, name, shape, x.shape[axis])}, shape,
                {{"axis", axis}}));
}

std::string scatter_reduction(GraphBuilder& g, const Value& x) {
  return x.dtype == DType::boolean || g.chance(0.5) ? "none"
                                                    : g.one_of({"add", "max", "min", "mul"});
}

void scatter_elements(GraphBuilder& g, const std::string& name) {
  const Value x = g.any();
  const int axis = g.axis(x);
  const int64_t size = x.shape[axis];
  Shape shape = x.shape;
  shape[axis] = g.between(1, std::min<int64_t>(size, 3));
  const std::string reduction = scatter_reduction(g, x);
  const Value picks = reduction == "none" ? distinct_indices(g, name, shape, axis, size)
                                          : indices(g, name, shape, size);
  g.keep(g.apply("ScatterElements", {x, picks, g.operand(x.dtype, shape, 0.2)},
                 {{"axis", axis}, {"reduction", reduction}}));
}

void scatter_slices(GraphBuilder& g, const std::string& name) {
  const Value x = g.any();
  const int64_t count = g.between(1, std::min<int64_t>(x.shape[0], 3));
  const std::string reduction = scatter_reduction(g, x);
  Values columns{reduction == "none" ? distinct_indices(g, name, {count, 1}, 0, x.shape[0])
                                     : indices(g, name, {count, 1}, x.shape[0])};
  Shape slice_shape = x.shape.without_axis(0);
  while (slice_shape.rank() > 0 && g.chance(0.5)) {
    columns.push_back(indices(g, name, {count, 1}, slice_shape[0]));
    slice_shape = slice_shape.without_axis(0);
  }
  g.keep(
      g.apply("ScatterND",
              {x, g.concat(columns, 1), g.operand(x.dtype, slice_shape.with_axis(0, count), 0.2)},
              {{"reduction", reduction}}));
}

void arg_extreme(GraphBuilder& g, const std::string& op) {
  const Value x = g.numeric();
  const int axis = g.axis(x);
  const bool keeps = g.chance(0.5);
  const Shape rest = x.shape.without_axis(axis);
  const Value picks = g.nodes(
      op, {x}, {{keeps ? rest.with_axis(axis, 1) : rest, DType::int64}},
      {{"axis", axis}, {"keepdims", keeps ? 1 : 0}, {"select_last_index", g.between(0, 1)}})[0];
  g.keep(picks);
  g.keep(gathered(g, g.operand(DType::float32, {x.shape[axis], 2}), picks, 0));
}

void sort_largest(GraphBuilder& g, const std::string& op) {
  const Value x = g.numeric();
  const int axis = g.axis(x);
  Shape shape = x.shape;
  shape[axis] = g.between(1, x.shape[axis]);
  const Values top =
      g.nodes(op, {x, g.integers({shape[axis]})}, {{shape, x.dtype}, {shape, DType::int64}},
              {{"axis", axis}, {"largest", g.between(0, 1)}});
  g.keep(top[0]);
  g.keep(gathered(g, g.operand(DType::float32, {x.shape[axis]}), top[1], 0));
}

// The sum of a slice whose length depends on the data.
void dynamic_shape(GraphBuilder& g, const std::string& /*name*/) {
  const Value x = g.floating();
  const int axis = g.axis(x);
  const Value axes = g.integers({axis});
  const Value part =
      g.apply("Slice", {x, g.integers({0}), g.computed_integers({1}, 1, x.shape[axis]), axes});
  g.keep(g.node("ReduceSum", {part, axes}, x.shape.without_axis(axis), {{"keepdims", 0}}));
}

}  // namespace

std::vector<Recipe> indexing_recipes() {
  return {{"Gather", gather_slices, 3},
          {"Gather by data", gather_slices, 3},
          {"GatherElements", gather_elements},
          {"GatherElements by data", gather_elements, 2},
          {"ScatterElements", scatter_elements},
          {"ScatterElements by data", scatter_elements, 2},
          {"ScatterND", scatter_slices, 3},
          {"ScatterND by data", scatter_slices, 2},
          {"ArgMax", arg_extreme},
          {"ArgMin", arg_extreme},
          {"TopK", sort_largest, 2},
          {"shape by data", dynamic_shape, 0}};
}

}  // namespace nestrnn::test
