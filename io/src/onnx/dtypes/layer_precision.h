// Which layers of a graph hold their weights in fewer bits.
#pragma once

#include "io/src/onnx/node.h"

namespace nestrnn::internal::onnx {

/// The precision for this node, when the user asks for one below float32. A layer stays in float32
/// if it is too small to gain, or, for int8, if a few large weights leave the rest too few levels.
Precision precision_for(const NodeProto& node, std::span<const Source> inputs, Precision asked,
                        SharedWeights& weights);

/// For a quantised file: whether the node is a dense or recurrent layer whose weights are large
/// enough for the int8 kernels to be faster, and are exactly representable in those kernels.
bool prefers_int8(const NodeProto& node, std::span<const Source> inputs, SharedWeights& weights);

/// The same for a dense layer's weights [outputs, inputs].
bool prefers_int8(const Tensor& weight);

}  // namespace nestrnn::internal::onnx
