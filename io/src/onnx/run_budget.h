#pragma once

#include "core/internal/budgets.h"
#include "graph/internal/cost.h"

namespace nestrnn::internal::onnx {

/// Enforces the limits on one eager call. A plan's cost is checked before the plan is made instead.
struct RunBudget {
  explicit RunBudget(const graph::CostLimits& limits)
      : memory(limits.bytes, "max_run_bytes"), work(limits.operations) {}

  MemoryBudget memory;
  WorkBudget work;
};

}  // namespace nestrnn::internal::onnx
