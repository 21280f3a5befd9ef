#pragma once

#include <set>
#include <string>
#include <string_view>

#include "nestrnn/rnn/layers.h"
#include "nestrnn/rnn/modern_cells.h"

namespace nestrnn::internal {

/// Hands out a layer's weights by name, and checks them. 16-bit floats are widened to float32.
class NamedWeights {
 public:
  NamedWeights(std::string_view cell, const LayerWeights& weights)
      : cell_(cell), weights_(weights) {}

  bool has(const std::string& name) const;

  /// Throws unless the weight exists with this shape, in which any size may be kUnknown.
  Tensor take(const std::string& name, const Shape& shape);
  /// As `take`, but returns an undefined tensor if the weight is missing.
  Tensor take_optional(const std::string& name, const Shape& shape);
  /// From name.weight, and name.bias if it is there.
  Linear linear(const std::string& name, int64_t outputs, int64_t inputs);

  /// `whole` / `parts`, which must be exact and above zero.
  int64_t divide_exactly(std::string_view what, int64_t whole, int64_t parts) const;

  /// `per_row`, in the weights' dtype.
  TensorSpec rows(const Shape& shape) const { return per_row(shape, first_.dtype()); }

  /// The compiled cell. Throws if a weight is left over.
  Cell cell(CellSpec spec, Cell::StepFunction step) const;

 private:
  std::string_view cell_;
  const LayerWeights& weights_;
  std::set<std::string> taken_;
  Tensor first_;  // the first weight taken: the others must have its dtype and device
};

}  // namespace nestrnn::internal
