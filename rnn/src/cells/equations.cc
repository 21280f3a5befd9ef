#include "rnn/internal/equations.h"

#include <utility>
#include <vector>

#include "nestrnn/core/ops.h"
#include "nestrnn/nest/algorithms.h"

namespace nestrnn::internal {
namespace {

Tensor clipped(const Tensor& x, double limit) { return limit > 0 ? clip(x, -limit, limit) : x; }

bool resets_before(const RecurrentLayer& layer) { return layer.kind == CellKind::gru_reset_before; }

// The recurrent matmul for the gates [first, end).
Linear recurrent_gates(const RecurrentLayer& layer, int64_t first, int64_t end) {
  const auto rows = [&](const Tensor& x) {
    return slice(x, 0, first * layer.units(), end * layer.units());
  };
  const Tensor& bias = layer.recurrent_bias;
  return Linear(rows(layer.recurrent_weight),
                bias.defined() && resets_before(layer) ? rows(bias) : bias);
}

}  // namespace

Equations::Equations(const RecurrentLayer& layer)
    : Equations(layer, {.gate = layer.gate_activation,
                        .candidate = layer.activation,
                        .output = layer.activation}) {}

Equations::Equations(const RecurrentLayer& layer, GateOptions gates)
    : layer_(layer),
      gates_(std::move(gates)),
      input_(layer.input_weight, layer.bias),
      recurrent_(recurrent_gates(layer, 0, resets_before(layer) ? 2 : gate_count(layer.kind))) {
  if (layer.projection.defined()) projection_.emplace(layer.projection);
  if (resets_before(layer)) recurrent_candidate_ = recurrent_gates(layer, 2, 3);
}

Tensor Equations::gate(const Tensor& sum) const { return gates_.gate(clipped(sum, gates_.clip)); }

Tensor Equations::candidate(const Tensor& sum) const {
  return gates_.candidate(clipped(sum, gates_.clip));
}

Tensor Equations::gru(const Tensor& from_input, const Tensor& h) const {
  const int64_t units = layer_.units();
  const auto [xr, xz, xn] = split<3>(from_input, 1);
  const std::vector<Tensor> from_state =
      split(recurrent_(h), {units, units, recurrent_candidate_ ? 0 : units}, 1);
  const Tensor r = gate(xr + from_state[0]);
  const Tensor z = gate(xz + from_state[1]);
  const Tensor hn = recurrent_candidate_ ? (*recurrent_candidate_)(r * h) : r * from_state[2];
  return z * h + (1 - z) * candidate(xn + hn);
}

Step Equations::lstm(const Tensor& from_input, const Nest<Tensor>& state) const {
  Tensor c = state[0].leaf();
  const auto [i, f, g, o] = split<4>(from_input + recurrent_(state[1].leaf()), 1);
  const auto peephole_gate = [&](const Tensor& sum, int64_t row) {
    if (!layer_.peepholes.defined()) return gate(sum);
    return gate(sum + slice(layer_.peepholes, 0, row, row + 1) * c);
  };
  if (gates_.couples_gates) {
    const Tensor input_gate = peephole_gate(i, 0);
    c = (1 - input_gate) * c + input_gate * candidate(g);
  } else {
    c = peephole_gate(f, 1) * c + peephole_gate(i, 0) * candidate(g);
  }
  c = clipped(c, layer_.cell_clip);
  Tensor h = peephole_gate(o, 2) * gates_.output(c);
  if (projection_) h = clipped((*projection_)(h), layer_.projection_clip);
  return {h, pack_sequence_as(state, std::vector{c, h})};
}

Step Equations::step(const Tensor& x, const Nest<Tensor>& state) const {
  if (carries_c(layer_.kind)) return lstm(input_(x), state);
  const Tensor h = layer_.kind == CellKind::rnn ? candidate(input_(x) + recurrent_(state))
                                                : gru(input_(x), state);
  return {h, h};
}

}  // namespace nestrnn::internal
