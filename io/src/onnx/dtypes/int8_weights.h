// Which products of a quantised file keep their weights as int8.
#pragma once

#include "io/src/onnx/node.h"

namespace nestrnn::internal::onnx {

/// Whether the node is a dense or recurrent layer whose weights are large enough for the int8
/// kernels to be faster, and are all values that those hold.
bool prefers_int8(const NodeProto& node, std::span<const Source> inputs, SharedWeights& weights);

/// The same for a dense layer's weights [outputs, inputs].
bool prefers_int8(const Tensor& weight);

}  // namespace nestrnn::internal::onnx
