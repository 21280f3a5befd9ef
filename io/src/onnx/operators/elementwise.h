// Makes operators of elementwise functions that have no attributes.
#pragma once

#include "io/src/onnx/node.h"
#include "nestrnn/core/ops.h"

namespace nestrnn::internal::onnx {

template <Tensor (*kFunction)(const Tensor&)>
NodeFunction unary(Node& /*node*/) {
  return [](Call& in) { return kFunction(in[0]); };
}

/// Folds `kFunction` over any number of inputs, from the left.
template <Tensor (*kFunction)(const Operand&, const Operand&)>
NodeFunction chain(Node& /*node*/) {
  return [](Call& in) {
    Tensor result = in[0];
    for (size_t i = 1; i < in.size(); ++i) result = kFunction(result, in[i]);
    return result;
  };
}

}  // namespace nestrnn::internal::onnx
