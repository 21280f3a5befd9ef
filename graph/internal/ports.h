// How a plan's inputs and outputs relate to a stream's own tensors, which are row-major.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "nestrnn/core/spec.h"

namespace nestrnn::internal::graph {

struct Range {
  int64_t begin;
  int64_t count;
};

struct Port {
  TensorSpec spec{};
  int64_t size = 0;  // in elements
  /// The elements that the plan reads or computes. The plan stores these ranges concatenated.
  std::vector<Range> ranges{};
  int64_t used = 0;  // the number of elements in `ranges`
  /// For a state output: element i, if it is in no range, is element i + shift of the old state.
  /// In a ring buffer that costs nothing: the head moves.
  std::optional<int64_t> shift{};

  int64_t element_bytes() const { return size_of(spec.dtype()); }
};

struct Ports {
  std::vector<Port> inputs;
  std::vector<Port> outputs;
};

}  // namespace nestrnn::internal::graph
