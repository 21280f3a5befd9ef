#pragma once

#include "core/internal/budgets.h"
#include "graph/internal/cost.h"

namespace nestrnn::internal::onnx {

/// Holds a graph's eager ops to the limits on one call. A plan is checked before it is made.
struct RunBudget {
  explicit RunBudget(const graph::CostLimits& limits)
      : memory(limits.bytes, "max_run_bytes"), work(limits.operations) {}

  MemoryBudget memory;
  WorkBudget work;
};

}  // namespace nestrnn::internal::onnx
