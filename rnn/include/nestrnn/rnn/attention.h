#pragma once

#include <optional>

#include "nestrnn/core/activation.h"
#include "nestrnn/rnn/layers.h"

namespace nestrnn {

/// Options of `attention_cell`.
struct AttentionOptions {
  /// int32 or int64 [B]. Memory past a row's length gets no weight, and may hold anything.
  Tensor memory_lengths{};

  /// Projects the memory to keys. If absent, the keys are the memory itself.
  std::optional<Linear> memory_layer{};
  /// Projects the cell's output to the query. If absent, the query is that output itself.
  std::optional<Linear> query_layer{};

  /// With a vector v [K], a score is v . tanh(key + query): Bahdanau's additive attention. If
  /// undefined, a score is key . query: Luong's dot-product attention.
  Tensor score_vector{};
  double scale = 1;  ///< Multiplies each score before the softmax.

  /// Makes the attention from [output, context]. If it is absent, the attention is the context.
  std::optional<Linear> attention_layer{};
  Activation attention_activation = Activation::linear();  ///< Applied to the attention last.
};

/// Wraps `cell` in attention over `memory` [B, S, M]. The cell reads [input, previous attention],
/// and the output is the new attention. The state is the namedtuple AttentionState(cell_state,
/// attention, alignments [B, S]).
///
/// A batch may have k consecutive rows for each row of memory, as in a beam search, so the memory
/// needs no tiling.
Cell attention_cell(const Cell& cell, const Tensor& memory, const AttentionOptions& options = {});

}  // namespace nestrnn
