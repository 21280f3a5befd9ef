// Elementwise arithmetic and mathematical functions.
#include <array>

#include "core/internal/graph_ops.h"
#include "io/src/onnx/operators/array_ops.h"
#include "io/src/onnx/operators/elementwise.h"

namespace nestrnn::internal::onnx {
namespace {

template <UnaryOp kOp>
NodeFunction math(Node& /*node*/) {
  return [](Call& in) { return math_function(kOp, in[0]); };
}

Tensor reciprocal(const Tensor& x) { return 1 / x; }
Tensor ceil(const Tensor& x) { return -math_function(UnaryOp::floor, -x); }
Tensor sign(const Tensor& x) { return where(greater(x, 0), 1, where(less(x, 0), -1, x)); }

// elu is expm1 below zero.
Tensor expm1(const Tensor& x) { return where(greater(x, 0), -elu(-x, 1) * exp(x), elu(x, 1)); }

NodeFunction mean(Node& node) {
  return [sum = chain<(operator+)>(node)](Call& in) { return sum(in) / in.size(); };
}

NodeFunction pow_node(Node& node) {
  const Tensor exponent = node.constant(1);
  if (exponent.defined() && exponent.rank() == 0 &&
      cast(exponent, DType::float64).item<double>() == 2)
    return [](Call& in) { return in[0] * in[0]; };
  return [](Call& in) {
    const DType dtype = in[0].dtype();
    const DType inner = is_floating(dtype) && in[1].dtype() == dtype ? dtype : DType::float64;
    return cast(pow(cast(in[0], inner), cast(in[1], inner)), dtype);
  };
}

NodeFunction mod_node(Node& node) {
  if (!node.flag("fmod")) return chain<mod>(node);
  return [](Call& in) {
    const Tensor magnitude = mod(abs(in[0]), abs(in[1]));
    return where(less(in[0], 0), -magnitude, magnitude);
  };
}

NodeFunction clip_node(Node& node) {
  const std::optional<float> low = node.find<float>("min");
  const std::optional<float> high = node.find<float>("max");
  return [=](Call& in) {
    Tensor x = in[0];
    if (low) x = maximum(x, *low);
    if (in[1].defined()) x = maximum(x, in[1]);
    if (high) x = minimum(x, *high);
    return in[2].defined() ? minimum(x, in[2]) : x;
  };
}

constexpr auto kOperators = std::to_array<Operator>({
    {"Abs", unary<abs>},
    {"Acos", math<UnaryOp::acos>},
    {"Acosh", math<UnaryOp::acosh>},
    {"Add", chain<(operator+)>, 2},
    {"Asin", math<UnaryOp::asin>},
    {"Asinh", math<UnaryOp::asinh>},
    {"Atan", math<UnaryOp::atan>},
    {"Atanh", math<UnaryOp::atanh>},
    {"Ceil", unary<ceil>},
    {"Clip", clip_node, 1, 2},
    {"Cos", math<UnaryOp::cos>},
    {"Cosh", math<UnaryOp::cosh>},
    {"Div", chain<(operator/)>, 2},
    {"Erf", unary<erf>},
    {"Exp", unary<exp>},
    {"Expm1", unary<expm1>},
    {"Floor", math<UnaryOp::floor>},
    {"Log", unary<log>},
    {"Log1p", unary<log1p>},
    {"Max", chain<maximum>, 1, kMany},
    {"Mean", mean, 1, kMany},
    {"Min", chain<minimum>, 1, kMany},
    {"Mod", mod_node, 2},
    {"Mul", chain<(operator*)>, 2},
    {"Neg", unary<(operator-)>},
    {"Pow", pow_node, 2},
    {"Reciprocal", unary<reciprocal>},
    {"Round", math<UnaryOp::round>},
    {"Sign", unary<sign>},
    {"Sin", math<UnaryOp::sin>},
    {"Sinh", math<UnaryOp::sinh>},
    {"Sqrt", unary<sqrt>},
    {"Sub", chain<(operator-)>, 2},
    {"Sum", chain<(operator+)>, 1, kMany},
    {"Tan", math<UnaryOp::tan>},
});

}  // namespace

std::span<const Operator> arithmetic_operators() { return kOperators; }

}  // namespace nestrnn::internal::onnx
