// Each operation of a program, on tiles on a GPU.
#pragma once

#include <vector>

#include "graph/src/device/tile_program.h"

namespace nestrnn::internal::graph {

struct TileSite {
  std::vector<Tensor> inputs;       // None for one that is left out
  std::vector<TensorSpec> results;  // with their lanes
  const TileProgram::Extras& extras;
  int64_t lanes;
  const Tensor& iota;  // as in TileProgram::run
};

/// Runs one operation. It may overwrite an input that nothing else refers to.
std::vector<Tensor> run_on_tiles(const Operation& operation, const TileSite& site);

}  // namespace nestrnn::internal::graph
