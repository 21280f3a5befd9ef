#pragma once

#include "nestrnn/rnn/raw_rnn.h"

namespace nestrnn::internal {

/// The outputs and loop state of `raw_rnn`, for a batch of groups of `width` rows that finish
/// together. Finished groups leave the batch if the cell allows it. So `loop_fn` must accept any
/// subset of the rows, keep reporting a finished row as finished, and leave that row's loop state
/// unchanged; every leaf of the loop state has a batch axis. `is_idle` maps the loop state to a
/// bool for each row: true if the row's next output and state are not needed, so that the cell may
/// skip it.
RawRnnResult shrinking_raw_rnn(const Cell& cell, const LoopFunction& loop_fn, int64_t width,
                               const std::function<Tensor(const Nest<Tensor>&)>& is_idle,
                               const RawRnnOptions& options);

}  // namespace nestrnn::internal
