#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "core/internal/graph_ops.h"
#include "io/src/onnx/node.h"
#include "io/src/onnx/operators/activations.h"
#include "nestrnn/core/ops.h"

namespace nestrnn::internal::onnx {
namespace {

template <Tensor (*kFunction)(const Tensor&)>
NodeFunction unary(Node& /*node*/) {
  return [](Call& in) { return kFunction(in[0]); };
}

// Any number of inputs, from the left.
template <Tensor (*kFunction)(const Operand&, const Operand&)>
NodeFunction chain(Node& /*node*/) {
  return [](Call& in) {
    if (in.size() == 1) return in[0];
    Tensor result = kFunction(in[0], in[1]);
    for (size_t i = 2; i < in.size(); ++i) result = kFunction(result, in[i]);
    return result;
  };
}

Tensor reciprocal(const Tensor& x) { return 1 / x; }

template <UnaryOp kOp>
Tensor math(const Tensor& x) {
  return math_function(kOp, x);
}

Tensor ceil(const Tensor& x) { return -math<UnaryOp::floor>(-x); }

NodeFunction activation(Node& node) {
  const ActivationKind& kind = *find_activation(node.op());
  const float alpha = kind.alpha ? node.real("alpha", *kind.alpha) : 0;
  const float beta = kind.beta ? node.real("beta", *kind.beta) : 0;
  return [&kind, alpha, beta](Call& in) { return kind.apply(in[0], alpha, beta); };
}

NodeFunction gelu(Node& node) {
  if (node.choice("approximate", {"none", "tanh"}) == "none")
    return [](Call& in) { return in[0] * 0.5 * (1 + erf(in[0] / std::numbers::sqrt2)); };
  return [](Call& in) {
    const Tensor& x = in[0];
    return x * 0.5 * (1 + tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
  };
}

NodeFunction prelu(Node& /*node*/) {
  return [](Call& in) { return leaky_relu(in[0], in[1]); };
}

NodeFunction power(Node& node) {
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

NodeFunction modulus(Node& node) {
  if (!node.flag("fmod")) return chain<mod>(node);
  return [](Call& in) {
    const Tensor size = mod(abs(in[0]), abs(in[1]));
    return where(less(in[0], 0), -size, size);
  };
}

NodeFunction clip_between(Node& node) {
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

NodeFunction choose(Node& /*node*/) {
  return [](Call& in) { return where(in[0], in[1], in[2]); };
}

constexpr auto kOperators = std::to_array<Operator>({
    {"Abs", unary<abs>},
    {"Add", chain<(operator+)>, 2},
    {"And", chain<logical_and>, 2},
    {"Ceil", unary<ceil>},
    {"Clip", clip_between, 1, 2},
    {"Div", chain<(operator/)>, 2},
    {"Elu", activation},
    {"Equal", chain<equal>, 2},
    {"Erf", unary<erf>},
    {"Exp", unary<exp>},
    {"Floor", unary<math<UnaryOp::floor>>},
    {"Round", unary<math<UnaryOp::round>>},
    {"Sin", unary<math<UnaryOp::sin>>},
    {"Cos", unary<math<UnaryOp::cos>>},
    {"Gelu", gelu},
    {"Greater", chain<greater>, 2},
    {"GreaterOrEqual", chain<greater_equal>, 2},
    {"HardSigmoid", activation},
    {"LeakyRelu", activation},
    {"Less", chain<less>, 2},
    {"LessOrEqual", chain<less_equal>, 2},
    {"Log", unary<log>},
    {"Max", chain<maximum>, 1, kMany},
    {"Min", chain<minimum>, 1, kMany},
    {"Mod", modulus, 2},
    {"Mul", chain<(operator*)>, 2},
    {"Neg", unary<(operator-)>},
    {"Not", unary<logical_not>},
    {"Or", chain<logical_or>, 2},
    {"Pow", power, 2},
    {"PRelu", prelu, 2},
    {"Reciprocal", unary<reciprocal>},
    {"Relu", activation},
    {"Sigmoid", activation},
    {"Softplus", activation},
    {"Softsign", activation},
    {"Sqrt", unary<sqrt>},
    {"Sub", chain<(operator-)>, 2},
    {"Sum", chain<(operator+)>, 1, kMany},
    {"Swish", unary<swish>},
    {"Tanh", activation},
    {"ThresholdedRelu", activation},
    {"Where", choose, 3},
    {"Xor", chain<not_equal>, 2},
});

}  // namespace

std::span<const Operator> elementwise_operators() { return kOperators; }

}  // namespace nestrnn::internal::onnx
