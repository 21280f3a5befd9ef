// Elementwise operators and reductions.
#include "support/random_nodes.h"

namespace nestrnn::test {
namespace {

using Value = GraphValue;
using Values = GraphBuilder::Values;
using Ints = GraphBuilder::Ints;

Value positive(GraphBuilder& g, const Value& x) {
  return g.apply("Add", {g.apply("Abs", {x}), g.scalar(is_integer(x.dtype) ? 1 : 0.5, x.dtype)});
}

void unary(GraphBuilder& g, const std::string& op) {
  Value x = op == "Abs" || op == "Neg" ? g.numeric() : g.floating();
  if (op == "Log" || op == "Sqrt" || op == "Reciprocal") x = positive(g, x);
  if (op == "Exp") x = g.bounded(x);
  GraphBuilder::Attributes attributes;
  if (op == "Gelu" && g.chance(0.5)) attributes["approximate"] = "tanh";
  g.keep(g.apply(op, {x}, attributes));
}

void activation(GraphBuilder& g, const std::string& op) {
  g.keep(g.apply(op, {g.floating()}, {{"alpha", g.one_of({0.125F, 0.3F, 1.F})}}));
}

void gated(GraphBuilder& g, const std::string& /*name*/) {
  const Value x = g.floating();
  g.keep(g.apply("Mul", {x, g.apply("Sigmoid", {x})}));
}

void binary(GraphBuilder& g, const std::string& op) {
  const bool is_logic = op == "And" || op == "Or" || op == "Xor";
  const Value x = is_logic ? g.any(DType::boolean) : g.numeric();
  Values inputs{x, g.partner(x, x.dtype)};
  if ((op == "Sum" || op == "Max" || op == "Min") && g.chance(0.5))
    inputs.push_back(g.partner(x, x.dtype));
  if (g.chance(0.3)) std::swap(inputs[0], inputs[1]);
  g.keep(g.node(op, inputs, x.shape));
}

void outer_product(GraphBuilder& g, const std::string& /*name*/) {
  const Shape shape = g.shape(3);
  const Values inputs{g.any(DType::float32, {shape[0], 1, shape[2]}),
                      g.operand(DType::float32, {shape[1], 1})};
  g.keep(g.node("Mul", inputs, shape));
}

void divide(GraphBuilder& g, const std::string& name) {
  const std::string op = name.substr(name.size() - 3);
  const Value x = name.starts_with("integer") ? g.integer() : g.floating();
  Value divisor = positive(g, g.partner(x, x.dtype));
  if (g.chance(0.4)) divisor = g.apply("Neg", {divisor});
  GraphBuilder::Attributes attributes;
  if (op == "Mod") attributes["fmod"] = is_floating(x.dtype) ? 1 : g.between(0, 1);
  g.keep(g.apply(op, {x, divisor}, attributes));
}

void power(GraphBuilder& g, const std::string& op) {
  const Value x = g.floating();
  if (g.chance(0.4)) return g.keep(g.apply(op, {x, g.scalar(g.between(2, 3), x.dtype)}));
  const Value exponent = g.chance(0.5) ? g.scalar(g.one_of({0.5, -1.0, 0.3}), x.dtype)
                                       : g.bounded(g.partner(x, x.dtype));
  g.keep(g.apply(op, {positive(g, x), exponent}));
}

void prelu(GraphBuilder& g, const std::string& op) {
  const Value x = g.floating();
  g.keep(g.apply(op, {x, g.bounded(g.partner(x, x.dtype))}));
}

void clip_to(GraphBuilder& g, const std::string& op) {
  const Value x = g.numeric();
  g.keep(g.apply(op, {x, g.chance(0.7) ? g.scalar(-1, x.dtype) : Value(),
                      positive(g, g.operand(x.dtype, {}))}));
}

void comparison(GraphBuilder& g, const std::string& op) {
  const Value x = op == "Equal" ? g.integer() : g.numeric();
  g.keep(g.compare(op, x, g.partner(x, x.dtype)));
}

void negation(GraphBuilder& g, const std::string& op) {
  g.keep(g.apply(op, {g.any(DType::boolean)}));
}

void select(GraphBuilder& g, const std::string& op) {
  const Value x = g.any();
  Values inputs{g.partner(x, DType::boolean), x, g.partner(x, x.dtype)};
  if (g.chance(0.5)) std::swap(inputs[1], inputs[2]);
  g.keep(g.nodes(op, inputs, {x})[0]);
}

void conversion(GraphBuilder& g, const std::string& op) {
  const Value x = g.any();
  const DType dtype =
      g.one_of({DType::float32, DType::float64, DType::int32, DType::int64, DType::boolean});
  g.keep(op == "Cast" ? g.cast(x, dtype) : g.nodes(op, {x, g.any(dtype)}, {{x.shape, dtype}})[0]);
}

void reduction(GraphBuilder& g, const std::string& op) {
  Value x = g.numeric();
  if (op == "ReduceProd") x = g.apply("Tanh", {g.floating()});
  const bool keeps = g.chance(0.5);
  const int chosen = g.axis(x);
  Ints axes;
  Shape shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const bool reduces = axis == chosen || g.chance(0.25);
    if (reduces) axes.push_back(g.spelled(axis, x.rank()));
    if (!reduces || keeps) shape.push_back(reduces ? 1 : x.shape[axis]);
  }
  Values inputs{x};
  if (std::ssize(axes) < x.rank() || g.chance(0.5)) inputs.push_back(g.integers(axes));
  g.keep(g.node(op, inputs, shape, {{"keepdims", keeps ? 1 : 0}}));
}

void normalization(GraphBuilder& g, const std::string& op) {
  const Value x = g.floating();
  g.keep(g.apply(op, {x}, {{"axis", g.between(-x.rank(), x.rank() - 1)}}));
}

}  // namespace

std::vector<Recipe> elementwise_recipes() {
  std::vector<Recipe> recipes{{"x * Sigmoid(x)", gated},
                              {"outer product", outer_product},
                              {"Pow", power},
                              {"PRelu", prelu},
                              {"Clip", clip_to},
                              {"Not", negation},
                              {"Where", select, 3},
                              {"Cast", conversion, 3},
                              {"CastLike", conversion}};
  const auto family = [&](auto add, int weight, std::initializer_list<const char*> names) {
    for (const char* name : names) recipes.push_back({name, add, weight});
  };
  family(unary, 1,
         {"Abs", "Ceil", "Erf", "Exp", "Floor", "Gelu", "Log", "Neg", "Reciprocal", "Relu",
          "Sigmoid", "Softplus", "Softsign", "Sqrt", "Tanh"});
  family(activation, 1, {"Elu", "HardSigmoid", "LeakyRelu", "ThresholdedRelu"});
  family(binary, 4, {"Add", "Mul", "Sub"});
  family(binary, 1, {"And", "Max", "Min", "Or", "Sum", "Xor"});
  family(divide, 1, {"Div", "Mod", "integer Div", "integer Mod"});
  family(comparison, 1, {"Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"});
  family(reduction, 1,
         {"ReduceL1", "ReduceL2", "ReduceMax", "ReduceMean", "ReduceMin", "ReduceProd", "ReduceSum",
          "ReduceSumSquare"});
  family(normalization, 2, {"LogSoftmax", "Softmax"});
  return recipes;
}

}  // namespace nestrnn::test
