#pragma once

#include <cstdint>

#include "core/internal/packed.h"
#include "core/src/cpu/recurrent_step.h"
#include "core/src/cpu/tile_kernels.h"

namespace nestrnn::internal {

/// Runs a float32 layer with the batch along the vectors, on the weights of its RecurrentStep. A
/// block of columns takes all its steps, with [units, block] as the one row that the gates see.
class RecurrentColumns {
 public:
  static bool suits(const RecurrentLayer& layer);

  /// `step` must outlive this object.
  RecurrentColumns(const RecurrentLayer& layer, const RecurrentStep& step);

  int64_t scratch_size() const;
  double step_cycles(int64_t columns) const;
  void run(const ColumnCall& call) const;

 private:
  class Block;

  /// The columns of the next block, with its padding, when `left` columns remain.
  int64_t block_width(int64_t left) const;

  const RecurrentStep& step_;
  const TileKernels& kernels_ = tile_kernels();
  CellKind kind_;
  int64_t inputs_;
  int64_t units_;
  int64_t widest_;
};

}  // namespace nestrnn::internal
