// Loops that run a cell over a batch of B sequences of up to T steps.
//
// All of them treat a finished row alike: its output is zeros and its state stays as it was,
// whatever its padding holds. A scalar leaf has no rows to freeze, so it goes on while any row
// does.
#pragma once

#include <vector>

#include "nestrnn/rnn/cell.h"

namespace nestrnn {

struct RnnOptions {
  /// int32 or int64 [B], each from 0 to T, in any order. Undefined if every row has T steps.
  Tensor lengths{};

  /// None, for the whole state or for any leaf, means zeros, or a graph's own first state.
  Nest<Tensor> initial_state{};

  /// Whether inputs and outputs are [T, B, ...], or else [B, T, ...].
  bool time_major = true;

  /// Runs each row from its own last step to its first. Outputs stay aligned with their inputs.
  bool reverse = false;

  /// In place of `lengths`: bool [T, B], or [B, T] if not time-major, which may have holes. A row
  /// treats a step that is false as it does one past its end.
  Tensor mask{};
};

struct RnnResult {
  Nest<Tensor> outputs;  ///< [T, B, ...], or [B, T, ...] if not time-major.
  Nest<Tensor> state;    ///< [B, ...]: after each row's last step.
};

/// Runs `cell` over a nest of sequences. T and B may be 0.
RnnResult dynamic_rnn(const Cell& cell, const Nest<Tensor>& inputs, const RnnOptions& options = {});

struct StaticRnnOptions {
  Tensor lengths{};
  Nest<Tensor> initial_state{};
  Tensor mask{};  ///< bool [T, B].
};

struct StaticRnnResult {
  std::vector<Nest<Tensor>> outputs;
  Nest<Tensor> state;
};

/// The same, over a nest of [B, ...] for each step, of which there is at least one.
StaticRnnResult static_rnn(const Cell& cell, const std::vector<Nest<Tensor>>& inputs,
                           const StaticRnnOptions& options = {});

/// As RnnOptions, with an initial state for each direction.
struct BidirectionalOptions {
  Tensor lengths{};
  Nest<Tensor> initial_state_fw{};
  Nest<Tensor> initial_state_bw{};
  bool time_major = true;
  Tensor mask{};
};

/// As RnnResult, for each direction.
struct BidirectionalResult {
  Nest<Tensor> outputs_fw;
  Nest<Tensor> outputs_bw;
  Nest<Tensor> state_fw;
  Nest<Tensor> state_bw;
};

/// `dynamic_rnn` of `forward`, and of `backward` with `reverse`.
BidirectionalResult bidirectional_dynamic_rnn(const Cell& forward, const Cell& backward,
                                              const Nest<Tensor>& inputs,
                                              const BidirectionalOptions& options = {});

struct StaticBidirectionalOptions {
  Tensor lengths{};
  Nest<Tensor> initial_state_fw{};
  Nest<Tensor> initial_state_bw{};
  Tensor mask{};  ///< bool [T, B].
};

struct StaticBidirectionalResult {
  /// Each leaf is the forward and backward one, joined on axis 1.
  std::vector<Nest<Tensor>> outputs;
  Nest<Tensor> state_fw;
  Nest<Tensor> state_bw;
};

/// The same, over a nest of [B, ...] for each step.
StaticBidirectionalResult static_bidirectional_rnn(const Cell& forward, const Cell& backward,
                                                   const std::vector<Nest<Tensor>>& inputs,
                                                   const StaticBidirectionalOptions& options = {});

/// Reverses the first `lengths[b]` steps of each row b, or all steps if there are no lengths.
std::vector<Nest<Tensor>> reverse_seq(const std::vector<Nest<Tensor>>& steps,
                                      const Tensor& lengths = {});

}  // namespace nestrnn
