// Beck and others, "xLSTM: Extended Long Short-Term Memory" (2024). The gates are exponential, so
// the state is kept divided by exp(m), where m follows the largest exponent.
#include <cmath>
#include <vector>

#include "nestrnn/core/ops.h"
#include "rnn/src/cells/named_weights.h"

namespace nestrnn {

Cell slstm_cell(const LayerWeights& weights) {
  internal::NamedWeights w("slstm_cell", weights);
  const Tensor blocks = w.take("recurrent", {kUnknown, kUnknown, kUnknown});
  const int64_t heads = blocks.shape(0);
  const int64_t size = blocks.shape(2);
  std::vector<Linear> recurrent;
  for (const Tensor& block : unstack(w.take("recurrent", {heads, 4 * size, size})))
    recurrent.emplace_back(block);
  const Linear in = w.linear("input", 4 * heads * size, kUnknown);
  const TensorSpec units = w.rows({heads * size});

  const auto step = [=](const Tensor& x, const Nest<Tensor>& state) {
    const int64_t batch = x.shape(0);
    std::vector<Tensor> parts = unstack(reshape(state["h"], {batch, heads, size}), 1);
    for (int64_t head = 0; head < heads; ++head)
      parts[head] = reshape(recurrent[head](parts[head]), {batch, 4, size});
    const auto [i, f, z, o] =
        split<4>(in(x) + reshape(concat(parts, 2), {batch, 4 * heads * size}), 1);

    const Tensor log_forget = state["m"] - softplus(-f);
    const Tensor m = where(equal(state["n"], 0), i, maximum(i, log_forget));
    const Tensor write = exp(i - m);
    const Tensor forget = exp(minimum(log_forget - m, 0));
    const Tensor c = forget * state["c"] + write * tanh(z);
    const Tensor n = forget * state["n"] + write;
    const Tensor h = sigmoid(o) * c / n;
    return Step{h, dict({{"c", c}, {"h", h}, {"m", m}, {"n", n}})};
  };
  return w.cell({w.rows({in.inputs()}), units,
                 dict<TensorSpec>({{"c", units}, {"h", units}, {"m", units}, {"n", units}})},
                step);
}

Cell mlstm_cell(const LayerWeights& weights, const MlstmCellOptions& options) {
  internal::NamedWeights w("mlstm_cell", weights);
  const Linear input_gate = w.linear("igate_preact", kUnknown, kUnknown);
  const int64_t heads = input_gate.outputs();
  const int64_t width = input_gate.inputs();
  const Linear forget_gate = w.linear("fgate_preact", heads, width);
  const Linear query = w.linear("q", kUnknown, width);
  const Linear key = w.linear("k", query.outputs(), width);
  const Linear value = w.linear("v", kUnknown, width);
  const int64_t keys = w.divide_exactly("q", query.outputs(), heads);
  const int64_t values = w.divide_exactly("v", value.outputs(), heads);
  const Linear output_gate = w.linear("ogate_preact", heads * values, width);
  const Tensor scale = w.take("multihead_norm.weight", {heads * values});
  const Tensor offset = w.take_optional("multihead_norm.bias", {heads * values});
  const Linear out = w.linear("out_proj", kUnknown, heads * values);

  const auto step = [=](const Tensor& x, const Nest<Tensor>& state) {
    const int64_t batch = x.shape(0);
    const auto gate = [&, cap = options.gate_soft_cap](const Linear& layer) {
      return expand_dims(cap > 0 ? cap * tanh(layer(x) / cap) : layer(x), 2);
    };
    const Tensor q = reshape(query(x), {batch, heads, keys}) / std::sqrt(keys);
    const Tensor v = reshape(value(x), {batch, heads, 1, values});
    const Tensor i = gate(input_gate);
    const Tensor log_forget = state["m"] - softplus(-gate(forget_gate));
    const Tensor m = maximum(i, log_forget);
    const Tensor forget = exp(log_forget - m);
    const Tensor k = exp(i - m) * reshape(key(x), {batch, heads, keys});

    const Tensor c = expand_dims(forget, 3) * state["c"] + expand_dims(k, 3) * v;
    const Tensor n = forget * state["n"] + k;
    const Tensor normaliser = maximum(abs(reduce_sum(q * n, 2, true)), exp(-m)) + options.epsilon;
    const Tensor h = einsum("bhk,bhkv->bhv", {q, c}) / normaliser;
    Tensor y =
        reshape(layer_norm(h, {.epsilon = options.epsilon}), {batch, heads * values}) * scale;
    if (offset.defined()) y = y + offset;
    return Step{out(sigmoid(output_gate(x)) * y), dict({{"c", c}, {"m", m}, {"n", n}})};
  };
  return w.cell({w.rows({width}), w.rows({out.outputs()}),
                 dict<TensorSpec>({{"c", w.rows({heads, keys, values})},
                                   {"m", w.rows({heads, 1})},
                                   {"n", w.rows({heads, keys})}})},
                step);
}

}  // namespace nestrnn
