// A gate's pre-activation as a sum of matmuls and a bias, however the graph writes it.
#pragma once

#include "io/src/onnx/recurrences/facts.h"

namespace nestrnn::internal::onnx::recurrences {

/// Skips back over any nodes that only add or remove axes of size 1.
const Fact& without_reshapes(const Fact& value);

/// The time slice that `rows` is, or empty if it is not one.
std::optional<TimeSlice> time_slice_of(const Fact& rows);
bool is_same_step(const TimeSlice& a, const TimeSlice& b);

/// A matmul of rows with constant weights.
struct MatMulTerm {
  const Fact* operand;  // null if the matmul is on the whole sequence, before slicing
  std::optional<TimeSlice> time_slice;  // if the operand is one
  Tensor weights;                       // [inputs, units]
};

struct Affine {
  std::vector<MatMulTerm> matmuls{};
  std::vector<float> bias{};
  int64_t bias_rows = 1;        // a constant may repeat the bias for each row of a batch
  const Fact* gated = nullptr;  // one more term, a Mul, as in a GRU's candidate
};

/// Empty if `value` is not such a sum. The work does not grow with the graph.
std::optional<Affine> affine_form(const Fact& value);

}  // namespace nestrnn::internal::onnx::recurrences
