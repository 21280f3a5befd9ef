#pragma once

#include "serve/src/request_queue.h"
#include "serve/src/stream_table.h"

namespace nestrnn::internal {

/// Throws unless all the leaves have the same number of steps, and one device, and fit the model.
void check_chunk(const Model& model, const Chunk& chunk);

/// Starts the copy of the requests' inputs to the model's device. Returns None unless they can all
/// share a batch.
Nest<Tensor> stage_inputs(const Model& model, const Requests& requests);

/// Runs requests of distinct streams in as few batches as their shapes allow, and sets each one's
/// output or error. Returns the number of batches that succeeded. `staged` may be None.
int64_t run_requests(StreamTable& table, Requests& requests, const Nest<Tensor>& staged) noexcept;

}  // namespace nestrnn::internal
