#pragma once

#include <optional>

#include "nestrnn/core/activation.h"
#include "nestrnn/rnn/layers.h"

namespace nestrnn {

struct AttentionOptions {
  /// int32 or int64 [B]. Memory past a row's length gets no weight, and may hold anything.
  Tensor memory_lengths{};

  /// Make keys from the memory, and a query from the cell's output. Each is the identity if absent.
  std::optional<Linear> memory_layer{};
  std::optional<Linear> query_layer{};

  /// With a vector v [K], a score is v . tanh(key + query), as Bahdanau's. Without, it is
  /// key . query, as Luong's. Either is then multiplied by `scale`.
  Tensor score_vector{};
  double scale = 1;

  /// Makes the attention from [output, context]. If it is absent, the attention is the context.
  std::optional<Linear> attention_layer{};
  Activation attention_activation = Activation::linear();
};

/// Wraps `cell` in attention over `memory` [B, S, M]. The cell reads [input, previous attention],
/// and the output is the new attention. The state is the namedtuple AttentionState(cell_state,
/// attention, alignments [B, S]).
///
/// A batch may have k rows in a run for each row of memory, as beams do: nothing needs tiling.
Cell attention_cell(const Cell& cell, const Tensor& memory, const AttentionOptions& options = {});

}  // namespace nestrnn
