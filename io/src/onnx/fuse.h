#pragma once

#include "io/src/onnx/proto.h"

namespace nestrnn::internal::onnx {

/// Rewrites x * Sigmoid(x), as PyTorch exports SiLU, into one Swish node with the same bits. The
/// Sigmoid is then dead, unless something else reads it.
void fuse(GraphProto& graph);

}  // namespace nestrnn::internal::onnx
