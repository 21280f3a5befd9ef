// How the threads of a session share a fused plan's work. No way changes a bit of the result.
#pragma once

#include "rnn/src/fused_plan.h"

namespace nestrnn::internal {

struct Sharing {
  /// Directions, and then rows, need no meeting until the layer ends. Each has scratch memory.
  int64_t tasks = 1;
  int64_t row_parts = 1;

  /// Or else the threads meet at every product, and each keeps a share of the weights in its cache.
  bool splits_units = false;
};

/// The session's pool if the call is worth sharing with helpers that are awake, and else null.
ThreadPool* pool_for(const FusedPlan& plan, const Lengths& lengths, const Workspace& workspace);

bool pays_for_waking(const FusedPlan& plan, const Lengths& lengths);

Sharing share(const FusedLayer& layer, const Lengths& lengths, const ThreadPool* pool);

/// Where no layer can be shared, the layers form a wavefront: each is a chunk of steps behind the
/// one before. This is the steps in a chunk, or 0 for no wavefront.
int64_t wave_steps(const FusedPlan& plan, const Lengths& lengths, const ThreadPool* pool);

}  // namespace nestrnn::internal
