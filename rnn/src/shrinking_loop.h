#pragma once

#include "nestrnn/rnn/raw_rnn.h"

namespace nestrnn::internal {

/// The outputs and loop state of `raw_rnn`, for a batch of groups of `width` rows that finish
/// together. Finished groups leave the batch, if the cell can do without them. So `loop_fn` must
/// take any rows, keep saying that a row has finished, and keep its loop state, which is all in
/// rows. `is_idle` gives, from the loop state, a bool for each row whose next output and state are
/// of no use, which the cell may then skip.
RawRnnResult shrinking_raw_rnn(const Cell& cell, const LoopFunction& loop_fn, int64_t width,
                               const std::function<Tensor(const Nest<Tensor>&)>& is_idle,
                               const RawRnnOptions& options);

}  // namespace nestrnn::internal
