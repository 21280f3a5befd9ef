// Recognises the equations of one LSTM, GRU or RNN step.
#pragma once

#include "io/src/onnx/recurrences/affine.h"

namespace nestrnn::internal::onnx::recurrences {

/// An activation, as ONNX's recurrent nodes name it.
struct GateFunction {
  std::string name;
  float alpha = 0;  // of HardSigmoid, whose beta is a half

  bool operator==(const GateFunction&) const = default;
};

struct Gate {
  Tensor input;      // [inputs, units]
  Tensor recurrent;  // [units, units]; None where the exporter folded a state of zeros away
  std::vector<float> bias;
  std::vector<float> recurrent_bias{};  // only the part that a GRU's reset gate scales
  bool is_negated = false;              // the fused node's gate is 1 minus this one
};

struct CellStep {
  std::string op;
  bool linear_before_reset = false;
  std::vector<GateFunction> functions{};
  std::vector<Gate> gates{};  // in ONNX's order
  int64_t bias_rows = 1;

  TimeSlice x{};
  const Fact* h = nullptr;  // null for zeros that were folded away
  const Fact* c = nullptr;
  const Fact* next_h = nullptr;
  const Fact* next_c = nullptr;

  int64_t units() const { return next_h->width(); }
};

/// The cell steps whose new h is `value`. There are two if either matmul operand could be the input
/// x.
std::vector<CellStep> match_steps(const Fact& value);

/// Whether `later` has the equations and weights of `first`.
bool is_same_cell(const CellStep& first, const CellStep& later);

/// Whether it is known to be all zeros.
bool is_zeros(const Fact& value);

/// Calls `match(a, b)` with the inputs of a commutative node in each order, until it is true.
template <class Match>
bool match_either_order(const Fact& value, std::string_view op, const Match& match) {
  if (!value.is(op) || value.inputs.size() != 2) return false;
  const Fact& a = without_reshapes(value.input(0));
  const Fact& b = without_reshapes(value.input(1));
  return match(a, b) || match(b, a);
}

}  // namespace nestrnn::internal::onnx::recurrences
