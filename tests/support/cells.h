// Cells to test with.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "support/common.h"

namespace nestrnn::test {

/// h = h + x, output h, on [B, 1].
Cell sum_cell();

/// Draws weights that are the same numbers in float32 and float64.
class Weights {
 public:
  explicit Weights(DType dtype = DType::float32, Device device = {})
      : dtype_(dtype), device_(device) {}

  Tensor operator()(const Shape& shape, double limit = 1);
  RecurrentWeights recurrent(int64_t gates, int64_t inputs, int64_t units, int64_t outputs = 0);

  /// A state for `cell`, with no leaf of zeros.
  Tensors state_for(const Cell& cell, int64_t batch);

 private:
  Random random_{7};
  DType dtype_;
  Device device_;
};

struct BuiltIn {
  std::string name;
  std::function<Cell(Weights& weights, int64_t inputs, int64_t units)> make;
  bool takes_steps = true;
};

/// Every kind of built-in cell, with each of its options, and some combinations.
const std::vector<BuiltIn>& built_in_cells();

inline void PrintTo(const BuiltIn& cell, std::ostream* out) { *out << cell.name; }

/// Unsorted lengths from 0 to `steps`, of which the first is full.
Tensor mixed_lengths(int64_t steps, int64_t batch);

/// Row `row` of each leaf, whose batch is on `axis`.
Tensors row_of(const Tensors& nest, int axis, int64_t row);

}  // namespace nestrnn::test
