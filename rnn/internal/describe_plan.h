#pragma once

#include <optional>
#include <span>
#include <string>

#include "nestrnn/rnn/cell.h"

namespace nestrnn::internal {

/// `inputs` are the leaves of one stream's input for one step. If there are none, it takes the
/// declared ones, with open sizes as 1. Empty unless the cell is a compiled one.
std::optional<std::string> describe_plan(const Cell& cell, std::span<const TensorSpec> inputs);

}  // namespace nestrnn::internal
