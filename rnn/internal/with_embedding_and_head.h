#pragma once

#include <optional>

#include "nestrnn/rnn/layers.h"

namespace nestrnn::internal {

/// `body` between an embedding of int64 ids and a linear head, either of which may be left out.
/// Unlike a stack of the three, the cell declares its input, and has just the body's state.
Cell with_embedding_and_head(const std::optional<Embedding>& embedding, const Cell& body,
                             const std::optional<Linear>& head);

}  // namespace nestrnn::internal
