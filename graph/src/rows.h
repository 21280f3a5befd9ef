// Whether a function that was written for a batch can run as independent streams.
#pragma once

#include "graph/src/program.h"

namespace nestrnn::internal::graph {

/// Whether row i of each output depends on row i of the inputs alone, and in the same way for each
/// i. The time rules tell, with the rows in the place of the steps.
bool keeps_rows_apart(const Program& batch);

/// Whether `batch` has the arithmetic of `row`, on so many times the elements. It has not if the
/// function computes with the size of its batch, or branches on it.
bool repeats_program(const Program& batch, const Program& row, int64_t rows);

}  // namespace nestrnn::internal::graph
