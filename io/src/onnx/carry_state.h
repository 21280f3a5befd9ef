#pragma once

#include "io/src/onnx/proto.h"

namespace nestrnn::internal::onnx {

/// Gives the state of each recurrent node an input and an output at the end of the graph's own, and
/// opens the time axis. Returns how many. Throws, with the node to blame, unless a trial shows that
/// chunks then give the result of the whole at every node.
size_t carry_state(ModelProto& model, const Limits& limits);

}  // namespace nestrnn::internal::onnx
