#include "io/src/onnx/recurrences/activation.h"

#include <cmath>
#include <utility>

namespace nestrnn::internal::onnx::recurrences {
namespace {

// Walks from a value to the argument of the scalar operations that give it.
struct Peeler {
  const Fact* value;

  // The scalar of a node `op`, if that is what gives the value.
  std::optional<float> peel(std::string_view op) {
    if (!value->is(op) || value->inputs.size() != 2) return std::nullopt;
    for (const size_t i : {1, 0}) {
      const std::optional<float> scalar = value->input(i).scalar();
      if (!scalar || (op == "Div" && i == 0)) continue;
      value = &value->input(1 - i);
      return scalar;
    }
    return std::nullopt;
  }

  float peel_scale() {
    if (const std::optional<float> divisor = peel("Div")) return 1 / *divisor;
    return peel("Mul").value_or(1);
  }

  bool peel_relu() {
    if (!value->is("Relu")) return peel("Max") == 0.0F;
    value = &value->input(0);
    return true;
  }

  // The upper bound of a clamp whose lower bound is 0.
  std::optional<float> peel_clamp() {
    if (value->is("Clip")) {
      const Fact& clip = *std::exchange(value, &value->input(0));
      const auto bound = [&](std::string_view name, size_t i) {
        return i < clip.inputs.size() ? clip.input(i).scalar() : clip.node->attribute_or(name, NAN);
      };
      return bound("min", 1) == 0.0F ? bound("max", 2) : std::nullopt;
    }
    if (const std::optional<float> top = peel("Min")) return peel_relu() ? top : std::nullopt;
    return peel_relu() ? peel("Min") : std::nullopt;
  }
};

// Keras writes clip(0.2 * x + 0.5, 0, 1), or relu6(x + 3) / 6.
const Fact* match_hard_sigmoid(const Fact& value, float& alpha) {
  // To within the rounding of 1 / 6.
  const auto is_near = [](float a, float b) { return std::abs(a - b) <= 1e-7F * b; };
  Peeler peeler{&value};
  const float scale = peeler.peel_scale();
  const std::optional<float> top = peeler.peel_clamp();
  if (!top || *top <= 0 || !is_near(*top * scale, 1)) return nullptr;
  const std::optional<float> shift = peeler.peel("Add");
  if (!shift || !is_near(*shift * scale, 0.5F)) return nullptr;
  alpha = scale * peeler.peel_scale();
  return peeler.value;
}

}  // namespace

std::optional<Activated> match_activation(const Fact& value) {
  if (!value.is_rows()) return std::nullopt;
  GateFunction function{"HardSigmoid"};
  const Fact* argument = match_hard_sigmoid(value, function.alpha);
  if (value.is("HardSigmoid") && value.node->attribute_or("beta", 0.5F) == 0.5F) {
    function.alpha = value.node->attribute_or("alpha", 0.2F).value_or(0);
    argument = &value.input(0);
  }
  if (function.alpha <= 0 || !std::isfinite(function.alpha)) argument = nullptr;
  if (argument == nullptr &&
      (value.is("Sigmoid") || value.is("Tanh") || value.is("Relu") || value.is("Softsign"))) {
    function = {value.node->op};
    argument = &value.input(0);
  }
  std::optional<Affine> sum = argument != nullptr ? affine_form(*argument) : std::nullopt;
  if (!sum) return std::nullopt;
  return Activated{std::move(function), *std::move(sum)};
}

}  // namespace nestrnn::internal::onnx::recurrences
