// Rewrites that a model gets as it is read, so that all later passes see one form of each thing.
#pragma once

#include "io/src/onnx/proto.h"

namespace nestrnn::internal::onnx {

/// Replaces the fused operators of ONNX Runtime's optimiser with the standard ones that they mean.
void expand_contrib_operators(ModelProto& model);
std::vector<std::string_view> contrib_operators();

/// Rewrites a graph with 16-bit floats or quantised values to compute in float32 and int32. Its
/// inputs and outputs keep their dtypes. `widened` is `TensorSource::widened`.
void widen_dtypes(ModelProto& model, const std::vector<std::pair<Tensor, int64_t>>& widened,
                  const Limits& limits);
std::vector<std::string_view> expanded_quantized_operators();

}  // namespace nestrnn::internal::onnx
