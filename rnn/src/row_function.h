#pragma once

#include <string>

#include "graph/internal/executor.h"
#include "graph/internal/plan_cache.h"

namespace nestrnn::internal {

/// One of the library's own functions of a batch, which is known to keep its rows apart. It is
/// compiled for a batch of one, and that plan serves any number of rows, so a batch that shrinks
/// compiles nothing more. Any thread may use it.
class RowFunction {
 public:
  /// The batch is the first axis of each input and result. An input of one row serves all rows.
  RowFunction(graph::Function function, std::string name);

  /// The first input tells the size of the batch. On a GPU and under a transform it runs eagerly.
  Results operator()(Inputs inputs, graph::Executor& executor) const;

 private:
  graph::PlanCache plans_;
};

}  // namespace nestrnn::internal
