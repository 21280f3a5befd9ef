// Products, normalisations, windows and recurrent layers.
#include "support/random_nodes.h"

namespace nestrnn::test {
namespace {

using Value = GraphValue;
using Values = GraphBuilder::Values;
using Ints = GraphBuilder::Ints;
using Attributes = GraphBuilder::Attributes;

constexpr DType kFloat = DType::float32;

// Nearly always a constant.
Value weight(GraphBuilder& g, const Shape& shape, DType dtype = kFloat) {
  return g.chance(0.93) ? g.constant(g.tensor(shape, dtype, 0.6)) : g.bounded(g.any(dtype, shape));
}

Value batch_normalized(GraphBuilder& g, const Value& x) {
  const Shape channels{x.shape[1]};
  const auto statistic = [&] { return g.constant(g.tensor(channels, x.dtype, 1)); };
  return g.apply("BatchNormalization",
                 {x, weight(g, channels, x.dtype), statistic(), statistic(),
                  g.constant(abs(g.tensor(channels, x.dtype)) + 0.5)},
                 {{"epsilon", 1e-3F}});
}

// Follows a product with what a compiler may fold into it.
void keep_with_epilogue(GraphBuilder& g, Value y) {
  if (g.chance(0.15)) g.keep(y);
  if (is_floating(y.dtype)) {
    if (y.rank() > 1 && g.chance(0.25)) y = batch_normalized(g, y);
    if (g.chance(0.3)) y = g.apply("Add", {y, g.partner(y, y.dtype)});
    if (g.chance(0.4)) y = g.apply(g.one_of({"Relu", "Sigmoid", "Tanh", "LeakyRelu"}), {y});
  }
  g.keep(y);
}

void product(GraphBuilder& g, const std::string& name) {
  const Value x = g.chance(0.1) ? g.integer() : g.floating();
  const bool is_on_right = name == "MatMul, constant on the left";
  const int inner = is_on_right && x.rank() > 1 ? x.rank() - 2 : x.rank() - 1;
  const int64_t depth = x.shape[inner];
  const int64_t width = g.axis_size();
  Shape other = is_on_right ? Shape{width, depth} : Shape{depth, width};
  Shape shape = x.shape;
  shape[inner] = width;
  if (g.chance(0.1)) {
    other = {depth};
    shape = x.shape.without_axis(inner);
  } else if (x.rank() > 2 && g.chance(0.4)) {
    other = other.with_axis(0, x.shape[-3]);
  }
  Tensor values = g.tensor(other, x.dtype, 0.6);
  if (g.chance(0.2)) values = where(greater(g.tensor(other), 1.4), values, 0);  // mostly zeros
  const Value w = name == "MatMul, no constant" ? g.any(x.dtype, other) : g.constant(values);
  keep_with_epilogue(g, g.node("MatMul", is_on_right ? Values{w, x} : Values{x, w}, shape));
}

void cumulative_sum(GraphBuilder& g, const std::string& op) {
  const Value x = g.numeric();
  const Value axis = g.scalar(static_cast<double>(g.spelled(g.axis(x), x.rank())), DType::int64);
  g.keep(g.bounded(g.apply(
      op, {x, axis}, {{"exclusive", g.chance(0.3) ? 1 : 0}, {"reverse", g.chance(0.3) ? 1 : 0}})));
}

void einsum(GraphBuilder& g, const std::string& op) {
  const Shape x = g.shape(3);
  const int64_t width = g.axis_size();
  g.keep(g.bounded(g.node(op, {g.any(kFloat, x), g.operand(kFloat, {x[1], x[2], width})},
                          {width, x[0], x[1]}, {{"equation", "tgi,gio->otg"}})));
}

void gemm(GraphBuilder& g, const std::string& op) {
  const Shape a = g.shape(2);
  const int64_t columns = g.axis_size();
  const bool flips_a = g.chance(0.3);
  const bool flips_b = g.chance(0.5);
  const Shape shape{a[0], columns};
  Values inputs{g.any(kFloat, flips_a ? Shape{a[1], a[0]} : a),
                g.operand(kFloat, flips_b ? Shape{columns, a[1]} : Shape{a[1], columns}, 0.8)};
  if (g.chance(0.8))
    inputs.push_back(g.chance(0.6) ? weight(g, {columns}) : g.partner({shape}, kFloat));
  keep_with_epilogue(g, g.node(op, inputs, shape,
                               {{"transA", flips_a ? 1 : 0},
                                {"transB", flips_b ? 1 : 0},
                                {"alpha", g.one_of({1.F, 1.F, 0.7F})},
                                {"beta", g.one_of({1.F, 1.F, -0.3F})}}));
}

void batch_normalization(GraphBuilder& g, const std::string& /*op*/) {
  g.keep(batch_normalized(g, g.any(kFloat, g.shape(g.between(2, 4)))));
}

void layer_normalization(GraphBuilder& g, const std::string& op) {
  const Value x = g.floating();
  const int axis = g.chance(0.6) ? x.rank() - 1 : g.axis(x);
  const Shape shape(std::span(x.shape.begin() + axis, x.shape.end()));
  Values inputs{x, weight(g, shape, x.dtype)};
  if (g.chance(0.7)) inputs.push_back(weight(g, shape, x.dtype));
  g.keep(g.apply(op, inputs, {{"axis", g.spelled(axis, x.rank())}, {"epsilon", 1e-3F}}));
}

// The spatial part of a convolution or pooling. Each shape lacks its two leading axes.
struct Windows {
  Shape input;
  Shape kernel;
  Shape output;
  Attributes attributes;
};

Windows draw_windows(GraphBuilder& g, const std::string& op, int dimensions) {
  Windows windows;
  Ints strides;
  Ints dilations;
  Ints extras;
  Ints pads(2 * dimensions);
  for (int i = 0; i < dimensions; ++i) {
    const int64_t taps = g.one_of({1, 2, 3, 3, 3, 5});
    const int64_t stride = strides.emplace_back(g.one_of({1, 1, 1, 2, 3}));
    const int64_t span = (taps - 1) * dilations.emplace_back(g.one_of({1, 1, 1, 2})) + 1;
    // A pooling window must meet the input, and a transposed convolution must leave some output.
    const int64_t most = op == "Conv" ? taps : (taps - 1) / 2;
    pads[i] = g.between(0, most);
    pads[dimensions + i] = g.between(0, most);
    const int64_t padding = pads[i] + pads[dimensions + i];
    int64_t size = i + 1 < dimensions ? g.one_of({1, 2, 3, 5}) : g.one_of({1, 2, 5, 8, 17, 33});
    if (op == "ConvTranspose") {
      extras.push_back(g.between(0, stride - 1));
      windows.output.push_back((size - 1) * stride + span + extras.back() - padding);
    } else {
      size = std::max(size, op == "Conv" ? span - padding : span);
      windows.output.push_back((size + padding - span) / stride + 1);
    }
    windows.input.push_back(size);
    windows.kernel.push_back(taps);
  }
  windows.attributes = {{"kernel_shape", Ints(windows.kernel.begin(), windows.kernel.end())},
                        {"strides", strides},
                        {"dilations", dilations},
                        {"pads", pads}};
  if (op == "ConvTranspose") windows.attributes["output_padding"] = extras;
  return windows;
}

Shape behind(int64_t first, int64_t second, const Shape& rest) {
  return rest.with_axis(0, second).with_axis(0, first);
}

// The name is a variant, and then the operator.
void convolution(GraphBuilder& g, const std::string& name) {
  const std::string op = name.substr(name.find(' ') + 1);
  const bool is_2d = name.starts_with("2-D") || (!name.starts_with("1-D") && g.chance(0.5));
  Windows windows = draw_windows(g, op, is_2d ? 2 : 1);
  const bool is_depthwise = name.starts_with("depthwise");
  int64_t groups = name.starts_with("grouped") ? g.between(2, 3) : 1;
  if (is_depthwise) groups = g.one_of({2, 5, 17});
  const int64_t from = is_depthwise ? 1 : g.one_of({1, 2, 3, 5, 8});
  const int64_t to = is_depthwise ? g.one_of({1, 1, 2}) : g.one_of({1, 2, 5, 8, 17});
  const int64_t batch = g.one_of({1, 1, 1, 2});
  Values inputs{g.any(kFloat, behind(batch, groups * from, windows.input)),
                weight(g, op == "Conv" ? behind(groups * to, from, windows.kernel)
                                       : behind(groups * from, to, windows.kernel))};
  if (g.chance(0.7)) inputs.push_back(weight(g, {groups * to}));
  windows.attributes["group"] = groups;
  keep_with_epilogue(
      g, g.node(op, inputs, behind(batch, groups * to, windows.output), windows.attributes));
}

void pooling(GraphBuilder& g, const std::string& op) {
  const Windows windows = draw_windows(g, op, g.one_of({1, 2}));
  const int64_t batch = g.between(1, 2);
  const int64_t channels = g.between(1, 3);
  g.keep(g.node(op, {g.any(kFloat, behind(batch, channels, windows.input))},
                behind(batch, channels, windows.output), windows.attributes));
}

void recurrent(GraphBuilder& g, const std::string& op) {
  const int64_t steps = g.one_of({1, 1, 2, 3, 5});
  const int64_t batch = g.one_of({1, 1, 2, 5});
  const int64_t features = g.one_of({1, 2, 5, 17});
  const int64_t units = g.axis_size();
  const int64_t sums = units * std::map<std::string, int>{{"RNN", 1}, {"GRU", 3}, {"LSTM", 4}}[op];
  const std::string direction = g.one_of({"forward", "forward", "reverse", "bidirectional"});
  const int64_t sides = direction == "bidirectional" ? 2 : 1;
  const bool is_batch_first = g.chance(0.3);
  g.note(direction);
  g.note(is_batch_first ? "batch first" : "time first");

  const Shape state = is_batch_first ? Shape{batch, sides, units} : Shape{sides, batch, units};
  Values inputs{
      g.any(kFloat, is_batch_first ? Shape{batch, steps, features} : Shape{steps, batch, features}),
      weight(g, {sides, sums, features}), g.constant(g.tensor({sides, sums, units}, kFloat, 0.4)),
      g.chance(0.8) ? weight(g, {sides, 2 * sums}) : Value(), Value()};
  if (g.chance(0.3)) {
    g.note("sequence_lens");
    inputs.back() = g.cast(g.computed_integers({batch}, 0, steps), DType::int32);
  }
  Values outputs{
      {is_batch_first ? Shape{batch, steps, sides, units} : Shape{steps, sides, batch, units}}};
  for (int part = 0; part < (op == "LSTM" ? 2 : 1); ++part) {
    inputs.push_back(g.chance(0.7) ? g.operand(kFloat, state, 0.15) : Value());
    outputs.push_back({state});
  }
  if (op == "LSTM" && g.chance(0.15)) inputs.push_back(weight(g, {sides, 3 * units}));

  Attributes attributes{
      {"hidden_size", units}, {"direction", direction}, {"layout", is_batch_first ? 1 : 0}};
  if (op == "GRU") attributes["linear_before_reset"] = g.between(0, 1);
  if (g.chance(0.1)) attributes["clip"] = 0.8F;
  outputs = g.nodes(op, inputs, outputs, attributes);
  const int64_t chosen = g.between(0, std::ssize(outputs) - 1);
  for (int64_t i = 0; i < std::ssize(outputs); ++i) {
    if (i == chosen || g.chance(0.7)) g.keep(outputs[i]);
  }
}

}  // namespace

std::vector<Recipe> layer_recipes() {
  return {{"MatMul, constant on the right", product, 5},
          {"MatMul, constant on the left", product, 2},
          {"MatMul, no constant", product, 3},
          {"Gemm", gemm, 3},
          {"CumSum", cumulative_sum},
          {"Einsum", einsum},
          {"BatchNormalization", batch_normalization},
          {"LayerNormalization", layer_normalization, 3},
          {"1-D Conv", convolution, 2},
          {"2-D Conv", convolution, 2},
          {"grouped Conv", convolution, 2},
          {"depthwise Conv", convolution, 2},
          {"1-D ConvTranspose", convolution},
          {"2-D ConvTranspose", convolution},
          {"grouped ConvTranspose", convolution},
          {"depthwise ConvTranspose", convolution},
          {"MaxPool", pooling, 2},
          {"LSTM", recurrent, 4},
          {"GRU", recurrent, 4},
          {"RNN", recurrent, 2}};
}

}  // namespace nestrnn::test
