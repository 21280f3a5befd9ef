#pragma once

#include "io/src/onnx/proto.h"

namespace nestrnn::internal::onnx {

/// Rewrites that hold for any shapes, so that eager runs and plans both have them:
///
/// - x * Sigmoid(x), as PyTorch exports SiLU, becomes one Swish node with the same bits.
/// - A BatchNormalization goes into the weights of the convolution that it alone reads.
///
/// The nodes that they replace are then dead, unless something else reads them.
void fuse(GraphProto& graph);

}  // namespace nestrnn::internal::onnx
