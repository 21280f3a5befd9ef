// Loops that run a cell over a batch of B sequences of up to T steps.
//
// All the loops treat a finished row alike: its output is zeros and its state stays as it was,
// whatever its padding holds. A scalar leaf has no rows to freeze, so it is updated while any row
// is unfinished.
#pragma once

#include <vector>

#include "nestrnn/rnn/cell.h"

namespace nestrnn {

/// Options of `dynamic_rnn`.
struct RnnOptions {
  /// int32 or int64 [B], each from 0 to T, in any order. Undefined if every row has T steps.
  Tensor lengths{};

  /// None, for the whole state or for any leaf, means zeros, or a loaded graph's own initial state.
  Nest<Tensor> initial_state{};

  /// Whether inputs and outputs are [T, B, ...], or else [B, T, ...].
  bool time_major = true;

  /// Runs each row from its own last step to its first. Outputs stay aligned with their inputs.
  bool reverse = false;

  /// An alternative to `lengths`: bool [T, B], or [B, T] if not time-major, which may have gaps. A
  /// step whose mask is false is treated like a step past the row's end.
  Tensor mask{};
};

/// The result of `dynamic_rnn`.
struct RnnResult {
  Nest<Tensor> outputs;  ///< [T, B, ...], or [B, T, ...] if not time-major.
  Nest<Tensor> state;    ///< [B, ...]: the state after each row's last step.
};

/// Runs `cell` over a nest of sequences. T and B may be 0.
RnnResult dynamic_rnn(const Cell& cell, const Nest<Tensor>& inputs, const RnnOptions& options = {});

/// Options of `static_rnn`.
struct StaticRnnOptions {
  Tensor lengths{};              ///< [B], as `RnnOptions::lengths`.
  Nest<Tensor> initial_state{};  ///< As `RnnOptions::initial_state`.
  Tensor mask{};                 ///< bool [T, B], as `RnnOptions::mask`.
};

/// The result of `static_rnn`.
struct StaticRnnResult {
  std::vector<Nest<Tensor>> outputs;  ///< A nest of [B, ...] for each step.
  Nest<Tensor> state;                 ///< [B, ...]: the state after each row's last step.
};

/// As `dynamic_rnn`, but `inputs` holds one nest of [B, ...] for each step. It must not be empty.
StaticRnnResult static_rnn(const Cell& cell, const std::vector<Nest<Tensor>>& inputs,
                           const StaticRnnOptions& options = {});

/// As RnnOptions, with an initial state for each direction.
struct BidirectionalOptions {
  Tensor lengths{};                 ///< [B], as `RnnOptions::lengths`.
  Nest<Tensor> initial_state_fw{};  ///< The forward cell's initial state, or None.
  Nest<Tensor> initial_state_bw{};  ///< The backward cell's initial state, or None.
  bool time_major = true;           ///< Whether sequences are [T, B, ...], or else [B, T, ...].
  Tensor mask{};                    ///< As `RnnOptions::mask`.
};

/// As RnnResult, for each direction.
struct BidirectionalResult {
  Nest<Tensor> outputs_fw;  ///< The forward cell's outputs, laid out like the inputs.
  Nest<Tensor> outputs_bw;  ///< The backward cell's outputs, aligned with the inputs.
  Nest<Tensor> state_fw;    ///< The forward cell's final state.
  Nest<Tensor> state_bw;    ///< The backward cell's final state.
};

/// `dynamic_rnn` of `forward`, and of `backward` with `reverse`.
BidirectionalResult bidirectional_dynamic_rnn(const Cell& forward, const Cell& backward,
                                              const Nest<Tensor>& inputs,
                                              const BidirectionalOptions& options = {});

/// Options of `static_bidirectional_rnn`.
struct StaticBidirectionalOptions {
  Tensor lengths{};                 ///< [B], as `RnnOptions::lengths`.
  Nest<Tensor> initial_state_fw{};  ///< The forward cell's initial state, or None.
  Nest<Tensor> initial_state_bw{};  ///< The backward cell's initial state, or None.
  Tensor mask{};                    ///< bool [T, B], as `RnnOptions::mask`.
};

/// The result of `static_bidirectional_rnn`.
struct StaticBidirectionalResult {
  /// For each step, the forward and backward outputs, concatenated on axis 1 leaf by leaf.
  std::vector<Nest<Tensor>> outputs;
  Nest<Tensor> state_fw;  ///< The forward cell's final state.
  Nest<Tensor> state_bw;  ///< The backward cell's final state.
};

/// As `bidirectional_dynamic_rnn`, but `inputs` holds one nest of [B, ...] for each step.
StaticBidirectionalResult static_bidirectional_rnn(const Cell& forward, const Cell& backward,
                                                   const std::vector<Nest<Tensor>>& inputs,
                                                   const StaticBidirectionalOptions& options = {});

/// Reverses the first `lengths[b]` steps of each row b, or all steps if there are no lengths.
std::vector<Nest<Tensor>> reverse_seq(const std::vector<Nest<Tensor>>& steps,
                                      const Tensor& lengths = {});

}  // namespace nestrnn
