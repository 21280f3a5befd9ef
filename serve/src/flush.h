// A flush: extra calls at a stream's end, which produce the outputs that a model's delay holds
// back.
#pragma once

#include <cstdint>
#include <span>

#include "nestrnn/serve/model.h"

namespace nestrnn::internal {

/// Whether a chunk starts or ends its stream, as in Chunk.
struct Boundaries {
  bool starts = false;
  bool ends = false;
};

/// Whether the model has a delay, and one of these chunks ends its stream.
bool needs_flush(const Model& model, std::span<const Boundaries> boundaries);

/// A batch in which each row that ends is extended by the calls of a flush.
struct FlushedBatch {
  Nest<Tensor> inputs;
  Tensor lengths;
};

/// Adds the flush to inputs [T, B, ...], and marks in `state` where those rows end.
FlushedBatch add_flush(const Model& model, const Nest<Tensor>& inputs, const Tensor& lengths,
                       std::span<const Boundaries> boundaries, Nest<Tensor>& state);

}  // namespace nestrnn::internal
