// Operators that move elements to positions that the shapes decide.
#include <algorithm>

#include "support/random_nodes.h"

namespace nestrnn::test {
namespace {

using Value = GraphValue;
using Values = GraphBuilder::Values;
using Ints = GraphBuilder::Ints;

void reshaped(GraphBuilder& g, const std::string& /*op*/) {
  const Value x = g.any();
  Shape shape;
  int64_t rest = x.size();
  for (int64_t tries = g.between(0, 6); tries > 0 && shape.rank() < 3; --tries) {
    const int64_t size = g.axis_size();
    if (rest % size != 0) continue;
    shape.push_back(size);
    rest /= size;
  }
  g.keep(g.reshape(x, shape.with_axis(static_cast<int>(g.between(0, shape.rank())), rest)));
}

void flattened(GraphBuilder& g, const std::string& op) {
  const Value x = g.any();
  const int axis = g.axis(x);
  int64_t rows = 1;
  for (int i = 0; i < axis; ++i) rows *= x.shape[i];
  g.keep(g.node(op, {x}, {rows, x.size() / rows}, {{"axis", axis}}));
}

void transposed(GraphBuilder& g, const std::string& op) {
  Value x = g.any();
  if (x.rank() == 1) x = g.any(x.dtype, g.shape(3));
  Ints order = g.permutation(x.rank());
  if (std::ranges::is_sorted(order)) std::ranges::reverse(order);
  Shape shape;
  for (const int64_t axis : order) shape.push_back(x.shape.begin()[axis]);
  g.keep(g.node(op, {x}, shape, {{"perm", order}}));
}

void squeezed(GraphBuilder& g, const std::string& op) {
  Value x = g.any();
  const int axis = g.axis(x);
  if (x.shape[axis] > 1) x = g.slice(x, axis, 1, 2);
  g.keep(g.node(op, {x, g.integers({g.spelled(axis, x.rank())})}, x.shape.without_axis(axis)));
}

void expanded(GraphBuilder& g, const std::string& op) {
  const Value x = g.any();
  const auto axis = static_cast<int>(g.between(0, x.rank()));
  const Value y = g.node("Unsqueeze", {x, g.integers({axis})}, x.shape.with_axis(axis, 1));
  if (op == "Unsqueeze") return g.keep(y);
  Ints sizes(y.rank(), 1);
  sizes[axis] = g.between(2, 5);
  g.keep(g.node(op, {y, g.integers(sizes)}, x.shape.with_axis(axis, sizes[axis])));
}

void tiled(GraphBuilder& g, const std::string& op) {
  const Value x = g.any();
  Ints copies(x.rank(), 1);
  Shape shape = x.shape;
  for (const int axis : {g.axis(x), g.axis(x)}) {
    copies[axis] = g.between(1, 3);
    shape[axis] = x.shape[axis] * copies[axis];
  }
  g.keep(g.node(op, {x, g.integers(copies)}, shape));
}

void sliced(GraphBuilder& g, const std::string& name) {
  const Value x = g.any();
  Shape shape = x.shape;
  Ints starts;
  Ints ends;
  Ints axes;
  Ints steps;
  for (const int64_t axis : g.permutation(x.rank())) {
    if (!axes.empty() && g.chance(0.6)) continue;
    int64_t& size = shape.begin()[axis];
    const int64_t first = g.between(0, size / 2);
    const int64_t last = g.chance(0.5) ? size - 1 : g.between(first, size - 1);
    const int64_t step = g.one_of({1, 1, 2, 3});
    const bool is_backward = name != "Slice" && (axes.empty() || g.chance(0.5));
    starts.push_back(is_backward ? last : first);
    ends.push_back(is_backward ? first - 1 - size : last + 1);
    axes.push_back(axis);
    steps.push_back(is_backward ? -step : step);
    size = (last - first) / step + 1;
  }
  g.keep(g.node("Slice",
                {x, g.integers(starts), g.integers(ends), g.integers(axes), g.integers(steps)},
                shape));
}

void joined(GraphBuilder& g, const std::string& /*op*/) {
  Values parts{g.any()};
  const int axis = g.axis(parts[0]);
  for (int64_t i = g.between(1, 3); i > 0; --i) {
    Shape shape = parts[0].shape;
    if (g.chance(0.5)) shape[axis] = g.between(1, 3);
    const Value part = g.operand(parts[0].dtype, shape, 0.2);
    parts.insert(parts.begin() + g.between(0, std::ssize(parts)), part);
  }
  g.keep(g.concat(parts, axis));
}

void divided(GraphBuilder& g, const std::string& op) {
  const Value x = g.any();
  const int axis = g.axis(x);
  const int64_t cut = g.between(0, x.shape[axis]);
  Values parts{x, x};
  parts[0].shape[axis] = cut;
  parts[1].shape[axis] -= cut;
  const Value sizes = g.integers({cut, x.shape[axis] - cut});
  for (const Value& part : g.nodes(op, {x, sizes}, parts, {{"axis", axis}})) g.keep(part);
}

// The name is the mode, and then " Pad".
void padded(GraphBuilder& g, const std::string& name) {
  const std::string mode = name.substr(0, name.find(' '));
  const Value x = g.any();
  Shape shape = x.shape;
  Ints pads(2 * x.rank());
  for (const int axis : {g.axis(x), g.axis(x)}) {
    const int64_t size = x.shape[axis];
    const int64_t most = mode == "reflect" && size < 4 ? size - 1 : 3;
    pads[axis] = g.between(mode == "constant" && size > 1 ? -1 : 0, most);
    pads[x.rank() + axis] = g.between(0, most);
    shape[axis] = size + pads[axis] + pads[x.rank() + axis];
  }
  Values inputs{x, g.integers(pads)};
  if (mode == "constant" && g.chance(0.6)) inputs.push_back(g.operand(x.dtype, {}, 0.6));
  g.keep(g.node("Pad", inputs, shape, {{"mode", mode}}));
}

void empty_axis(GraphBuilder& g, const std::string& /*name*/) {
  const Value x = g.floating();
  const int axis = g.axis(x);
  const Value none = g.apply("Tanh", {g.slice(x, axis, 1, 1)});
  if (g.chance(0.5)) g.keep(none);
  if (g.chance(0.5)) return g.keep(g.concat({none, x, none}, axis));
  Shape shape = x.shape;
  shape[axis] = 1;
  g.keep(g.apply("Add", {x, g.node("ReduceSum", {none, g.integers({axis})}, shape)}));
}

// x + (zeros(shape(x)) + reshape(range(size(x)), shape(x))), as exporters write such things.
void shape_arithmetic(GraphBuilder& g, const std::string& /*name*/) {
  const Value x = g.any(DType::float32);
  const Value shape = g.nodes("Shape", {x}, {{{x.rank()}, DType::int64}})[0];
  const Value size = g.nodes("Size", {x}, {{{}, DType::int64}})[0];
  const Value range =
      g.node("Range", {g.scalar(0, DType::int64), size, g.scalar(1, DType::int64)}, {x.size()});
  const Value positions = g.cast(g.node("Reshape", {range, shape}, x.shape), x.dtype);
  const Value zero = g.nodes("ConstantOfShape", {shape}, {x})[0];
  g.keep(g.apply("Add", {x, g.bounded(g.apply("Add", {zero, positions}))}));
}

}  // namespace

std::vector<Recipe> movement_recipes() {
  return {{"Reshape", reshaped, 4},
          {"Flatten", flattened},
          {"Transpose", transposed, 8},
          {"Squeeze", squeezed},
          {"Unsqueeze", expanded},
          {"Expand", expanded, 2},
          {"Tile", tiled, 2},
          {"Slice", sliced, 3},
          {"backward Slice", sliced, 3},
          {"Concat", joined, 5},
          {"Split", divided, 3},
          {"constant Pad", padded, 3},
          {"reflect Pad", padded, 2},
          {"edge Pad", padded},
          {"wrap Pad", padded},
          {"empty axis", empty_axis},
          {"shape arithmetic", shape_arithmetic}};
}

}  // namespace nestrnn::test
