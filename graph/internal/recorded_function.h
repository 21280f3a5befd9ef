#pragma once

#include <memory>
#include <span>

#include "graph/internal/plan.h"

namespace nestrnn::internal::graph {

struct Program;

/// A user's function, called once to record it, from which any number of plans are then made. They
/// share its packed weights. It is immutable.
class RecordedFunction {
 public:
  /// Throws Unrecordable, or the Error that the function would throw for any values.
  RecordedFunction(const Function& function, std::span<const TensorSpec> inputs,
                   Device device = {});

  /// Null, with the reason logged, if it can't be compiled.
  std::shared_ptr<const Plan> plan(PlanOptions options) const;

  /// Plans for many streams, with the last `state` inputs and outputs as state.
  StepPlans step_plans(size_t state) const;

  /// Whether `batch`, recorded for `rows` rows, applies this one-row function to each row.
  bool is_row_of(const RecordedFunction& batch, int64_t rows) const;

 private:
  std::shared_ptr<const Plan> unrolled_plan(int64_t steps, size_t state) const;

  std::vector<TensorSpec> inputs_;
  std::shared_ptr<const Program> program_;
};

}  // namespace nestrnn::internal::graph
