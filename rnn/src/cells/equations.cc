#include "rnn/src/cells/equations.h"

#include "nestrnn/core/ops.h"

namespace nestrnn::internal {
namespace {

Tensor clipped(const Tensor& x, double limit) { return limit > 0 ? clip(x, -limit, limit) : x; }

// The gate rows that multiply h itself.
int64_t direct_rows(const RecurrentLayer& layer) {
  return (layer.kind == CellKind::gru_reset_before ? 2 : gate_count(layer.kind)) * layer.units();
}

}  // namespace

Equations::Equations(const RecurrentLayer& layer)
    : layer_(layer),
      input_(layer.input_weight, layer.bias),
      recurrent_(slice(layer.recurrent_weight, 0, 0, direct_rows(layer)), layer.recurrent_bias) {
  if (layer.projection.defined()) second_.emplace(layer.projection);
  if (layer.kind == CellKind::gru_reset_before)
    second_.emplace(slice(layer.recurrent_weight, 0, direct_rows(layer), 3 * layer.units()));
}

Tensor Equations::gru(const Tensor& from_input, const Tensor& h) const {
  const int64_t units = layer_.units();
  const auto [xr, xz, xn] = split<3>(from_input, 1);
  const std::vector<Tensor> from_state =
      split(recurrent_(h), {units, units, second_ ? 0 : units}, 1);
  const Tensor r = layer_.gate_activation(xr + from_state[0]);
  const Tensor z = layer_.gate_activation(xz + from_state[1]);
  const Tensor recalled = second_ ? (*second_)(r * h) : r * from_state[2];
  return z * h + (1 - z) * layer_.activation(xn + recalled);
}

Step Equations::lstm(const Tensor& from_input, Tensor c, Tensor h) const {
  const auto [i, f, g, o] = split<4>(from_input + recurrent_(h), 1);
  const auto gate = [&](const Tensor& sum, int64_t peephole) {
    if (!layer_.peepholes.defined()) return layer_.gate_activation(sum);
    return layer_.gate_activation(sum + slice(layer_.peepholes, 0, peephole, peephole + 1) * c);
  };
  c = clipped(gate(f, 1) * c + gate(i, 0) * layer_.activation(g), layer_.cell_clip);
  h = gate(o, 2) * layer_.activation(c);
  if (second_) h = clipped((*second_)(h), layer_.projection_clip);
  return {h, lstm_state(c, h)};
}

Step Equations::step(const Tensor& x, const Nest<Tensor>& state) const {
  if (layer_.kind == CellKind::lstm) return lstm(input_(x), state["c"], state["h"]);
  const Tensor h = layer_.kind == CellKind::rnn ? layer_.activation(input_(x) + recurrent_(state))
                                                : gru(input_(x), state);
  return {h, h};
}

}  // namespace nestrnn::internal
