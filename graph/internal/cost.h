// The work and memory of a function, known from its recording before it runs.
#pragma once

#include <cstdint>
#include <limits>
#include <span>

#include "graph/internal/recording.h"
#include "nestrnn/core/error.h"

namespace nestrnn::internal::graph {

struct Program;

/// Limits on one call for one stream.
struct CostLimits {
  int64_t bytes = std::numeric_limits<int64_t>::max();
  int64_t operations = std::numeric_limits<int64_t>::max();
};

/// The function would exceed a limit for any input values. The message names the node.
struct TooCostly : Error {
  using Error::Error;
};

/// Throws TooCostly, or Unrecordable if only a branch that a stream may never take is too costly.
/// Regions don't count: they run eagerly, under budgets of their own.
void check_cost(const Program& program, const CostLimits& limits);

/// Records the function and checks its cost. Other errors, except out_of_memory, are left for
/// running the function to report.
void check_cost(const Function& function, std::span<const TensorSpec> inputs, Device device,
                const CostLimits& limits);

}  // namespace nestrnn::internal::graph
