// Gu and Dao, "Mamba" (2023), and Dao and Gu, "Transformers are SSMs" (2024). The state's channels
// are its last axis, so that one stream fills whole vectors.
#include <vector>

#include "nestrnn/core/ops.h"
#include "rnn/src/cells/named_weights.h"

namespace nestrnn {

Cell mamba_cell(const LayerWeights& weights) {
  internal::NamedWeights w("mamba_cell", weights);
  const Tensor rates = -exp(transpose(w.take("A_log", {kUnknown, kUnknown})));  // [N, E]
  const int64_t state_size = rates.shape(0);
  const int64_t inner = rates.shape(1);
  const Linear in = w.linear("in_proj", 2 * inner, kUnknown);
  const Tensor taps = w.take("conv1d.weight", {inner, 1, kUnknown});
  const Tensor bias = w.take_optional("conv1d.bias", {inner});
  const Linear dt_proj = w.linear("dt_proj", inner, kUnknown);
  const int64_t rank = dt_proj.inputs();
  const Linear x_proj = w.linear("x_proj", rank + 2 * state_size, inner);
  const Tensor skip = w.take("D", {inner});
  const Linear out = w.linear("out_proj", kUnknown, inner);

  const auto step = [=](const Tensor& x, const Nest<Tensor>& state) {
    const auto [raw, gate] = split<2>(in(x), 1);
    const auto [mixed, conv] = causal_conv1d(expand_dims(raw, 1), taps, {bias, state["conv"]});
    const Tensor u = silu(mixed);  // [B, 1, E]
    const std::vector<Tensor> dt_b_c = split(x_proj(u), {rank, state_size, state_size}, 2);
    const Tensor dt = softplus(dt_proj(dt_b_c[0]));
    const Tensor ssm = exp(dt * rates) * state["ssm"] + transpose(dt_b_c[1], {0, 2, 1}) * (dt * u);
    const Tensor y = squeeze(matmul(dt_b_c[2], ssm) + skip * u, 1);
    return Step{out(y * silu(gate)), dict({{"conv", conv}, {"ssm", ssm}})};
  };
  return w.cell({w.rows({in.inputs()}), w.rows({out.outputs()}),
                 dict<TensorSpec>({{"conv", w.rows({taps.shape(2) - 1, inner})},
                                   {"ssm", w.rows({state_size, inner})}})},
                step);
}

Cell mamba2_cell(const LayerWeights& weights, const Mamba2CellOptions& options) {
  internal::NamedWeights w("mamba2_cell", weights);
  const Tensor rates = -exp(w.take("A_log", {kUnknown}));
  const Tensor scale = w.take("norm.weight", {kUnknown});
  const Tensor taps = w.take("conv1d.weight", {kUnknown, 1, kUnknown});
  const int64_t heads = rates.size();
  const int64_t inner = scale.size();
  const int64_t groups = options.groups;
  const int64_t heads_per_group = w.divide_exactly("the heads", heads, groups);
  const int64_t width = w.divide_exactly("norm.weight", inner, heads);
  const int64_t state_size = w.divide_exactly("conv1d.weight", taps.shape(0) - inner, 2 * groups);
  const Linear in = w.linear("in_proj", inner + taps.shape(0) + heads, kUnknown);
  const Tensor bias = w.take_optional("conv1d.bias", {taps.shape(0)});
  const Tensor dt_bias = w.take("dt_bias", {heads});
  const Tensor skip = reshape(w.take("D", {heads}), {groups, heads_per_group, 1, 1});
  const Linear out = w.linear("out_proj", kUnknown, inner);

  const auto step = [=](const Tensor& x, const Nest<Tensor>& state) {
    const int64_t batch = x.shape(0);
    const auto by_head = [&](const Tensor& t, int64_t rows, int64_t columns) {
      return reshape(t, {batch, groups, heads_per_group, rows, columns});
    };
    const std::vector<Tensor> raw = split(in(x), {inner, taps.shape(0), heads}, 1);
    const auto [mixed, conv] = causal_conv1d(expand_dims(raw[1], 1), taps, {bias, state["conv"]});
    const std::vector<Tensor> parts =
        split(silu(mixed), {inner, groups * state_size, groups * state_size}, 2);
    const Tensor u = by_head(parts[0], 1, width);
    const Tensor dt = softplus(raw[2] + dt_bias);

    const Tensor ssm =
        by_head(exp(dt * rates), 1, 1) * by_head(state["ssm"], state_size, width) +
        reshape(parts[1], {batch, groups, 1, state_size, 1}) * (by_head(dt, 1, 1) * u);
    const Tensor y = matmul(reshape(parts[2], {batch, groups, 1, 1, state_size}), ssm) + skip * u;
    const Tensor gated =
        reshape(y * by_head(silu(raw[0]), 1, width), {batch, groups, inner / groups});
    return Step{out(reshape(rms_norm(gated, {.epsilon = options.epsilon}), {batch, inner}) * scale),
                dict({{"conv", conv}, {"ssm", reshape(ssm, {batch, heads, state_size, width})}})};
  };
  return w.cell({w.rows({in.inputs()}), w.rows({out.outputs()}),
                 dict<TensorSpec>({{"conv", w.rows({taps.shape(2) - 1, taps.shape(0)})},
                                   {"ssm", w.rows({heads, state_size, width})}})},
                step);
}

}  // namespace nestrnn
