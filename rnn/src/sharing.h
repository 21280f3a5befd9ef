// How the threads of a session share a fused plan's work. Every strategy gives the same bits.
#pragma once

#include "rnn/src/fused_plan.h"

namespace nestrnn::internal {

struct Sharing {
  /// The work is split by direction, and then by rows. These tasks need no synchronisation until
  /// the layer ends, and each has its own scratch memory.
  int64_t tasks = 1;
  int64_t row_parts = 1;

  /// The alternative: split the hidden units. The threads synchronise at every matmul, and each
  /// keeps its part of the weights in its cache.
  bool splits_units = false;
};

/// The session's pool if the call is worth sharing with threads that are awake; else null.
ThreadPool* pool_for(const FusedPlan& plan, const Lengths& lengths, const Workspace& workspace);

/// Whether the call is large enough to be worth waking sleeping threads.
bool pays_for_waking(const FusedPlan& plan, const Lengths& lengths);

Sharing share(const FusedLayer& layer, const Lengths& lengths, const ThreadPool* pool);

/// If no layer can be split, the layers form a wavefront: each runs one chunk of steps behind the
/// layer before it. Returns the number of steps in a chunk, or 0 for no wavefront.
int64_t wave_steps(const FusedPlan& plan, const Lengths& lengths, const ThreadPool* pool);

}  // namespace nestrnn::internal
