#include "io/src/onnx/operators/activations.h"

#include <algorithm>
#include <array>

#include "core/internal/graph_ops.h"
#include "nestrnn/core/ops.h"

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

}  // namespace

std::optional<Activation> ActivationKind::fused(float its_alpha, float its_beta) const {
  if (name == "Sigmoid") return Activation::sigmoid();
  if (name == "Tanh") return Activation::tanh();
  if (name == "Relu") return Activation::relu();
  if (name == "Softsign") return Activation::softsign();
  if (name == "HardSigmoid" && its_beta == 0.5F) return Activation::hard_sigmoid(its_alpha);
  if (name == "Affine" && its_alpha == 1 && its_beta == 0) return Activation::linear();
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
