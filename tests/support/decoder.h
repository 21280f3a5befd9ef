#pragma once

#include "support/cells.h"

namespace nestrnn::test {

/// Ids to logits over `vocabulary` tokens, through a GRU that attends to `memory` [B, S, 3].
inline Cell attending_decoder(Weights& draw, int64_t vocabulary, const Tensor& memory,
                              const Tensor& lengths) {
  const Embedding embedding(draw({vocabulary, 2}, 2));
  const Cell gru = gru_cell(draw.recurrent(3, 2 + 4, 3));
  const Cell attending = attention_cell(gru, memory,
                                        {.memory_lengths = lengths,
                                         .attention_layer = Linear(draw({4, 3 + 3})),
                                         .attention_activation = Activation::tanh()});
  return stack_cells({embedding, attending, Linear(draw({vocabulary, 4}, 3))});
}

}  // namespace nestrnn::test
