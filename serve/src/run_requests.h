#pragma once

#include "serve/src/request_queue.h"
#include "serve/src/stream_table.h"

namespace nestrnn::internal {

/// Throws unless all the leaves have the same number of steps, and one device, and fit the model.
void check_chunk(const Model& model, const Chunk& chunk);

/// Gives each request, of distinct streams, its output or its error, in as few batches as their
/// shapes allow. Returns the number of batches that succeeded.
int64_t run_requests(StreamTable& table, Requests& requests) noexcept;

}  // namespace nestrnn::internal
