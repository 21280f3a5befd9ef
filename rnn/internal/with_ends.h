#pragma once

#include <optional>

#include "nestrnn/rnn/layers.h"

namespace nestrnn::internal {

/// `body` between an embedding of int64 ids and a linear head, either of which may be left out.
/// Unlike a stack of the three, it declares its input, and its state is just the body's.
Cell with_ends(const std::optional<Embedding>& embedding, const Cell& body,
               const std::optional<Linear>& head);

}  // namespace nestrnn::internal
