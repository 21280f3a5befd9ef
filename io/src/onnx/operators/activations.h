// The activations, which are both operators and attributes of the recurrent ones.
#pragma once

#include <optional>
#include <string_view>

#include "nestrnn/core/activation.h"

namespace nestrnn::internal::onnx {

struct ActivationKind {
  std::string_view name;
  Tensor (*apply)(const Tensor& x, float alpha, float beta);

  // The default values. Empty if the activation has no such parameter.
  std::optional<float> alpha{};
  std::optional<float> beta{};

  /// The equivalent Activation for the fused cells. Empty if they don't support this one.
  std::optional<Activation> fused(float node_alpha, float node_beta) const;
};

/// Looks up an activation by name, ignoring case. Null if there is none.
const ActivationKind* find_activation(std::string_view name);

}  // namespace nestrnn::internal::onnx
