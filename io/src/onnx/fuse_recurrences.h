#pragma once

#include "io/src/onnx/proto.h"

namespace nestrnn::internal::onnx {

/// Rewrites recurrences that the outermost graph spells out as LSTM, GRU and RNN nodes:
///
/// - a Loop or Scan over all the steps of a sequence, whose body is one such step;
/// - two or more unrolled steps with the same weights.
///
/// What is not provably such a step stays as it is. Results may differ by rounding. A loop with a
/// mask needs nodes that reorder the steps and run on the CPU alone, so it takes `fuses_masks`.
void fuse_recurrences(ModelProto& model, const Limits& limits, bool fuses_masks = true);

}  // namespace nestrnn::internal::onnx
