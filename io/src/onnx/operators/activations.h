// The activations, which are both operators and attributes of the recurrent ones.
#pragma once

#include <optional>
#include <string_view>

#include "nestrnn/core/activation.h"

namespace nestrnn::internal::onnx {

struct ActivationKind {
  std::string_view name;
  Tensor (*apply)(const Tensor& x, float alpha, float beta);

  // The defaults, for the parameters that it has.
  std::optional<float> alpha{};
  std::optional<float> beta{};

  /// The same function for the fused cells, if they have it.
  std::optional<Activation> fused(float its_alpha, float its_beta) const;
};

/// In any letter case. Null if there is none.
const ActivationKind* find_activation(std::string_view name);

}  // namespace nestrnn::internal::onnx
