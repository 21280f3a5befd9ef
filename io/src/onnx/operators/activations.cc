#include "io/src/onnx/operators/activations.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "core/internal/graph_ops.h"
#include "io/src/onnx/operators/elementwise.h"

namespace nestrnn::internal::onnx {
namespace {

using X = const Tensor&;

constexpr auto kKinds = std::to_array<ActivationKind>({
    {"Affine", [](X x, float a, float b) { return x * a + b; }, 1, 0},
    {"Elu", [](X x, float a, float) { return elu(x, a); }, 1},
    {"HardSigmoid", [](X x, float a, float b) { return clip(x * a + b, 0, 1); }, 0.2F, 0.5F},
    {"LeakyRelu",
     [](X x, float a, float) { return leaky_relu(x, full({}, a, x.dtype(), x.device())); }, 0.01F},
    {"Relu", [](X x, float, float) { return is_integer(x.dtype()) ? maximum(x, 0) : relu(x); }},
    {"ScaledTanh", [](X x, float a, float b) { return tanh(x * b) * a; }, 1, 1},
    {"Sigmoid", [](X x, float, float) { return sigmoid(x); }},
    {"Softplus", [](X x, float, float) { return softplus(x); }},
    {"Softsign", [](X x, float, float) { return Activation::softsign()(x); }},
    {"Tanh", [](X x, float, float) { return tanh(x); }},
    {"ThresholdedRelu", [](X x, float a, float) { return where(greater(x, a), x, 0); }, 1},
});

// Every operator that kKinds lists: Relu, Sigmoid, Tanh, and so on.
NodeFunction activation(Node& node) {
  const ActivationKind& kind = *find_activation(node.op());
  const float alpha = kind.alpha ? node.real("alpha", *kind.alpha) : 0;
  const float beta = kind.beta ? node.real("beta", *kind.beta) : 0;
  return [&kind, alpha, beta](Call& in) { return kind.apply(in[0], alpha, beta); };
}

Tensor hard_swish(const Tensor& x) { return x * Activation::hard_sigmoid(1.0 / 6)(x); }
Tensor mish(const Tensor& x) { return x * tanh(softplus(x)); }

NodeFunction celu(Node& node) {
  return [alpha = node.real("alpha", 1)](Call& in) {
    const Tensor& x = in[0];
    return where(less(x, 0), alpha * (alpha > 0 ? elu(x / alpha, 1) : exp(x / alpha) - 1), x);
  };
}

NodeFunction selu(Node& node) {
  return [alpha = node.real("alpha", 1.67326324F),
          gamma = node.real("gamma", 1.05070099F)](Call& in) { return elu(in[0], alpha) * gamma; };
}

NodeFunction shrink(Node& node) {
  return [bias = node.real("bias", 0), limit = node.real("lambd", 0.5F)](Call& in) {
    const Tensor x = is_floating(in[0].dtype()) ? in[0] : cast(in[0], DType::float64);
    return cast(where(less(x, -limit), x + bias, where(greater(x, limit), x - bias, 0)),
                in[0].dtype());
  };
}

NodeFunction gelu_node(Node& node) {
  const GeluOptions options{node.choice("approximate", {"none", "tanh"}) == "tanh"};
  return [options](Call& in) { return gelu(in[0], options); };
}

NodeFunction swish(Node& node) {
  return [alpha = node.real("alpha", 1)](Call& in) {
    return alpha == 1 ? silu(in[0]) : in[0] * sigmoid(in[0] * alpha);
  };
}

template <NodeFunction (*kGate)(Node&)>
NodeFunction gated(Node& node) {
  return [gate = kGate(node)](Call& in) {
    require(in[0].shape() == in[1].shape(), "expected inputs of one shape, got {} and {}", in[0],
            in[1]);
    return gate(in) * in[1];
  };
}

NodeFunction geglu(Node& node) { return gated<gelu_node>(node); }
NodeFunction swiglu(Node& node) { return gated<swish>(node); }

NodeFunction prelu(Node& /*node*/) {
  return [](Call& in) { return leaky_relu(in[0], in[1]); };
}

NodeFunction dropout(Node& node) {
  node.accept("ratio");
  node.accept("seed");
  const auto check = [](const Tensor& ratio, const Tensor& is_training) {
    if (is_training.defined() && is_training.item<bool>() &&
        (!ratio.defined() || not_equal(ratio, 0).item<bool>()))
      fail(ErrorCode::unsupported, "it drops values at random; export the model in eval mode");
  };
  if (node.knows({1, 2})) check(node.constant(1), node.constant(2));
  return [=, has_bool_mask = node.opset() >= 10](Call& in) {
    check(in[1], in[2]);
    const Tensor kept = full({}, 1, has_bool_mask ? DType::boolean : in[0].dtype(), in[0].device());
    in.set(1, {broadcast_to(kept, in[0].shape())});
    return in[0];
  };
}

constexpr auto kOperators = std::to_array<Operator>({
    {"Celu", celu},
    {.name = "Dropout", .make = dropout, .optional_inputs = 2, .outputs = 2, .data_inputs = 1},
    {"Elu", activation},
    {"GeGLU", geglu, 2},
    {"Gelu", gelu_node},
    {"HardSigmoid", activation},
    {"HardSwish", unary<hard_swish>},
    {"LeakyRelu", activation},
    {"Mish", unary<mish>},
    {"PRelu", prelu, 2},
    {"Relu", activation},
    {"Selu", selu},
    {"Shrink", shrink},
    {"Sigmoid", activation},
    {"Softplus", activation},
    {"Softsign", activation},
    {"SwiGLU", swiglu, 2},
    {"Swish", swish},
    {"Tanh", activation},
    {"ThresholdedRelu", activation},
});

}  // namespace

std::span<const Operator> activation_operators() { return kOperators; }

std::optional<Activation> ActivationKind::fused(float node_alpha, float node_beta) const {
  if (name == "Sigmoid") return Activation::sigmoid();
  if (name == "Tanh") return Activation::tanh();
  if (name == "Relu") return Activation::relu();
  if (name == "Softsign") return Activation::softsign();
  if (name == "HardSigmoid" && node_beta == 0.5F) return Activation::hard_sigmoid(node_alpha);
  if (name == "Affine" && node_alpha == 1 && node_beta == 0) return Activation::linear();
  return std::nullopt;
}

const ActivationKind* find_activation(std::string_view name) {
  const auto lower = [](char letter) { return letter | 0x20; };
  const auto* found = std::ranges::find_if(kKinds, [&](const ActivationKind& kind) {
    return std::ranges::equal(kind.name, name, {}, lower, lower);
  });
  return found != kKinds.end() ? found : nullptr;
}

}  // namespace nestrnn::internal::onnx
