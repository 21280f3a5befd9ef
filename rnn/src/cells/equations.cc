#include "rnn/src/cells/equations.h"

#include "nestrnn/core/ops.h"

namespace nestrnn::internal {
namespace {

Tensor product(const Tensor& x, const Tensor& weight) { return matmul(x, transpose(weight)); }

Tensor clipped(const Tensor& x, double limit) { return limit > 0 ? clip(x, -limit, limit) : x; }

Tensor gru(const RecurrentLayer& layer, const Tensor& from_input, const Tensor& h) {
  const Activation gate = layer.gate_activation;
  const auto [xr, xz, xn] = split<3>(from_input, 1);
  Tensor z;
  Tensor recalled;
  if (layer.kind == CellKind::gru_reset_after) {
    const auto [hr, hz, hn] =
        split<3>(product(h, layer.recurrent_weight) + layer.recurrent_bias, 1);
    z = gate(xz + hz);
    recalled = gate(xr + hr) * hn;
  } else {
    const auto [wr, wz, wn] = split<3>(layer.recurrent_weight, 0);
    z = gate(xz + product(h, wz));
    recalled = product(gate(xr + product(h, wr)) * h, wn);
  }
  return z * h + (1 - z) * layer.activation(xn + recalled);
}

Step lstm(const RecurrentLayer& layer, const Tensor& from_input, Tensor c, Tensor h) {
  const auto [i, f, g, o] = split<4>(from_input + product(h, layer.recurrent_weight), 1);
  const auto gate = [&](const Tensor& sum, int64_t peephole) {
    if (!layer.peepholes.defined()) return layer.gate_activation(sum);
    return layer.gate_activation(sum + slice(layer.peepholes, 0, peephole, peephole + 1) * c);
  };
  c = clipped(gate(f, 1) * c + gate(i, 0) * layer.activation(g), layer.cell_clip);
  h = gate(o, 2) * layer.activation(c);
  if (layer.projection.defined()) h = clipped(product(h, layer.projection), layer.projection_clip);
  return {h, lstm_state(c, h)};
}

}  // namespace

Step step_by_ops(const RecurrentLayer& layer, const Tensor& x, const Nest<Tensor>& state) {
  const Tensor from_input = product(x, layer.input_weight) + layer.bias;
  if (layer.kind == CellKind::lstm) return lstm(layer, from_input, state["c"], state["h"]);
  const Tensor h = layer.kind == CellKind::rnn
                       ? layer.activation(from_input + product(state, layer.recurrent_weight))
                       : gru(layer, from_input, state);
  return {h, h};
}

}  // namespace nestrnn::internal
