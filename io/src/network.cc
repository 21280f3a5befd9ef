#include "io/src/network.h"

#include "core/internal/check.h"
#include "nestrnn/core/elementwise.h"

namespace nestrnn::internal {

CellTraits traits_of(CellKind kind) {
  switch (kind) {
    case CellKind::rnn: break;
    case CellKind::gru_reset_after: return {.name = "GRU", .has_gates = true, .is_gru = true};
    case CellKind::gru_reset_before:
      return {.name = "GRU (reset before)", .has_gates = true, .is_gru = true};
    case CellKind::lstm: return {.name = "LSTM", .has_gates = true, .has_cell_state = true};
  }
  return {.name = "RNN"};
}

Tensor take_weight(const Arrays& arrays, const std::string& name, const Shape& shape,
                   Device device) {
  const auto found = arrays.find(name);
  if (found == arrays.end()) fail(ErrorCode::bad_file, "{} is missing", printable(name));
  const Tensor& weight = found->second;
  if (!is_floating(weight.dtype())) {
    fail(ErrorCode::unsupported,
         "{}: expected floats, got integers; quantised weights are not supported", printable(name));
  }
  const TensorSpec expected(shape, weight.dtype());
  if (!expected.accepts(weight) || weight.size() == 0) {
    fail(ErrorCode::bad_file, "{}: expected {}{}, got {}", printable(name), expected,
         weight.size() == 0 ? " with some elements" : "", weight);
  }
  return cast(weight, DType::float32).to(device);
}

CellKind infer_cell_kind(const std::string& name, int64_t gate_rows, int64_t units,
                         std::string_view hint) {
  for (const CellKind kind : {CellKind::rnn, CellKind::gru_reset_after, CellKind::lstm}) {
    if (gate_rows == gate_count(kind) * units) return kind;
  }
  fail(ErrorCode::bad_file,
       "{}: expected 1, 3 or 4 gates (RNN, GRU, LSTM) of {} units, got {} in all; {}",
       printable(name), units, gate_rows, hint);
}

}  // namespace nestrnn::internal
