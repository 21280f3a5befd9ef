// A decoder is a cell from int64 ids [B] to logits [B, V], such as a stack of an Embedding, a
// recurrent cell and a Linear. The batch size comes from the initial state.
#pragma once

#include <cstdint>
#include <functional>

#include "nestrnn/rnn/cell.h"

namespace nestrnn {

/// Options of `greedy_decode`.
struct GreedyDecodeOptions {
  int64_t start_token = -1;  ///< The decoder's first input. Must be set.
  int64_t end_token = -1;    ///< The token that ends a sequence. Must be set.
  int64_t max_length = 100;  ///< The maximum number of steps, including the end token.
};

/// The decoded sequences. From `beam_search`, each field has an axis of hypotheses after the batch
/// axis, sorted best first.
struct Decoded {
  Tensor ids;       ///< int64 [B, steps run], padded with the end token.
  Tensor lengths;   ///< int64 [B]: the tokens before the end token.
  Tensor scores;    ///< [B]: log-probability, end token included, divided by any length penalty.
  Tensor finished;  ///< bool [B]: false where `max_length` cut the sequence short.
};

/// Takes the likeliest token at each step.
Decoded greedy_decode(const Cell& decoder, const Nest<Tensor>& initial_state,
                      const GreedyDecodeOptions& options);

/// The W hypotheses that each row has kept after a step, the best first.
struct BeamStep {
  int64_t time;        ///< The number of the step, from 1.
  Tensor ids;          ///< int64 [B, W]: the token that each hypothesis took.
  Tensor parents;      ///< int64 [B, W]: its parent's index in the previous step's beam.
  Tensor scores;       ///< [B, W]: log-probability divided by any length penalty.
  Tensor finished;     ///< bool [B, W]: whether it has taken the end token.
  Nest<Tensor> state;  ///< [B * W, ...]. Meaningless for a hypothesis that ended earlier.
};

/// Options of `beam_search`.
struct BeamSearchOptions {
  int64_t start_token = -1;  ///< The decoder's first input. Must be set.
  int64_t end_token = -1;    ///< The token that ends a sequence. Must be set.
  int64_t max_length = 100;  ///< The maximum number of steps, including the end token.
  int64_t beam_width = 4;    ///< The hypotheses to keep for each row of the batch.
  int64_t n_best = 1;        ///< The hypotheses to return, at most `beam_width`.

  /// With an exponent a, hypotheses of n steps are ranked by log-probability / ((5 + n) / 6)^a.
  double length_penalty = 0;

  /// Called after each step.
  std::function<void(const BeamStep& step)> observer{};
};

/// Keeps the `beam_width` best hypotheses of each row, ended ones included, until all have ended.
/// If fewer than `n_best` hypotheses exist, the rest are empty, with a score of minus infinity.
/// Each leaf of the state must have a batch axis.
Decoded beam_search(const Cell& decoder, const Nest<Tensor>& initial_state,
                    const BeamSearchOptions& options);

}  // namespace nestrnn
