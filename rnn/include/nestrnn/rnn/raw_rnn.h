#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "nestrnn/rnn/cell.h"

namespace nestrnn {

/// What the loop function of `raw_rnn` returns.
struct LoopStep {
  /// bool [B]. The step that finishes a row still counts, and a finished row stays so.
  Tensor finished;

  /// The cell's next input.
  Nest<Tensor> input;

  /// The cell's next state. At time 0, None means the cell's initial state, as in RnnOptions.
  /// Later, None means the state that the cell returned.
  Nest<Tensor> state{};

  /// What to record for this step, as [B, ...]; None means the cell's output. Time 0 follows no
  /// step, so there it must be None.
  Nest<Tensor> emit{};

  /// Anything to carry to the next call; it is never masked. None keeps the previous value.
  Nest<Tensor> loop_state{};
};

/// Called at time 0 with three Nones, and then after each step with the cell's results.
using LoopFunction =
    std::function<LoopStep(int64_t time, const Nest<Tensor>& output, const Nest<Tensor>& state,
                           const Nest<Tensor>& loop_state)>;

/// Options of `raw_rnn`.
struct RawRnnOptions {
  /// If a row is still unfinished after this number of steps, the loop throws limit_exceeded.
  int64_t max_iterations = 1'000'000;
  /// The spec that each `emit` must fit: see `per_row`. If no step runs, the outputs take their
  /// shapes from this spec, or without it from the cell's output spec.
  std::optional<Nest<TensorSpec>> emit_spec{};
};

/// The result of `raw_rnn`.
struct RawRnnResult {
  Nest<Tensor> outputs;     ///< What was emitted: [steps run, B, ...].
  Nest<Tensor> state;       ///< [B, ...]: the state after each row's last step.
  Nest<Tensor> loop_state;  ///< The last loop state that the loop function returned.
};

/// Steps `cell` until every row has finished, with each input chosen by `loop_fn`, as a decoder
/// needs. Rows that had finished before a step emit zeros for it and keep their state.
RawRnnResult raw_rnn(const Cell& cell, const LoopFunction& loop_fn,
                     const RawRnnOptions& options = {});

}  // namespace nestrnn
