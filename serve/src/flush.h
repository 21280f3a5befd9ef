// The calls that bring out what a model with a delay still holds at a stream's end.
#pragma once

#include <cstdint>
#include <span>

#include "nestrnn/serve/model.h"

namespace nestrnn::internal {

/// As in Chunk.
struct Boundaries {
  bool starts = false;
  bool ends = false;
};

/// Whether the model has a delay, and one of these chunks ends its stream.
bool needs_flush(const Model& model, std::span<const Boundaries> boundaries);

/// A batch in which each row that ends goes on for the calls of a flush.
struct FlushedBatch {
  Nest<Tensor> inputs;
  Tensor lengths;
};

/// Adds the flush to inputs [T, B, ...], and marks in `state` where those rows end.
FlushedBatch add_flush(const Model& model, const Nest<Tensor>& inputs, const Tensor& lengths,
                       std::span<const Boundaries> boundaries, Nest<Tensor>& state);

}  // namespace nestrnn::internal
