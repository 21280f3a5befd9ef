#pragma once

#include <optional>
#include <span>
#include <string>

#include "nestrnn/rnn/cell.h"

namespace nestrnn::internal {

/// The text of a compiled cell's plan; empty for any other cell. `inputs` are the leaves of one
/// stream's input for one step. If `inputs` is empty, the cell's declared inputs are used, with
/// unknown sizes as 1.
std::optional<std::string> describe_plan(const Cell& cell, std::span<const TensorSpec> inputs);

}  // namespace nestrnn::internal
