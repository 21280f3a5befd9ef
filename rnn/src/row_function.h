#pragma once

#include <string>

#include "graph/internal/executor.h"
#include "graph/internal/plan_cache.h"

namespace nestrnn::internal {

/// One of the library's own batch functions, whose rows are known to be independent. It is compiled
/// for a batch of one, and that plan serves any number of rows, so a shrinking batch needs no
/// recompilation. Thread-safe.
class RowFunction {
 public:
  /// The batch is the first axis of each input and result. An input of one row is broadcast.
  RowFunction(graph::Function function, std::string name);

  /// The first input gives the batch size. Runs eagerly on a GPU and under a transform.
  Results operator()(Inputs inputs, graph::Executor& executor) const;

 private:
  graph::PlanCache plans_;
};

}  // namespace nestrnn::internal
