// Whether a function that was written for a batch can run as independent streams.
#pragma once

#include "graph/src/program.h"

namespace nestrnn::internal::graph {

/// Whether row i of each output depends only on row i of the inputs, and in the same way for each
/// i. It applies the time rules, treating rows as steps.
bool rows_are_independent(const Program& batch);

/// Whether `batch` has the same arithmetic as `row`, on `rows` times as many elements. It doesn't
/// if the function computes with its batch size, or branches on it.
bool repeats_program(const Program& batch, const Program& row, int64_t rows);

}  // namespace nestrnn::internal::graph
