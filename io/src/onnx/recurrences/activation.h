#pragma once

#include "io/src/onnx/recurrences/step.h"

namespace nestrnn::internal::onnx::recurrences {

/// An activation of an affine form.
struct Activated {
  GateFunction function;
  Affine argument;
};

/// Only for the activations that the fused kernels have.
std::optional<Activated> match_activation(const Fact& value);

}  // namespace nestrnn::internal::onnx::recurrences
