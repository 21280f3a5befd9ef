// Peng and others, "RWKV-7 'Goose' with Expressive Dynamic State Evolution" (2025).
#include <cmath>
#include <map>
#include <optional>
#include <string>

#include "nestrnn/core/ops.h"
#include "rnn/src/cells/named_weights.h"

namespace nestrnn {
namespace {

// A low-rank projection, from the weights name1 [D, R] and name2 [R, D], and the optional bias
// name0.
struct LowRank {
  LowRank(internal::NamedWeights& w, const std::string& name, int64_t width, bool has_bias = true)
      : down(transpose(w.take(name + "1", {width, kUnknown}))),
        up(transpose(w.take(name + "2", {down.outputs(), width})),
           has_bias ? reshape(w.take(name + "0", {1, 1, width}), {width}) : Tensor()) {}

  Linear down, up;
};

}  // namespace

Cell rwkv7_cell(const LayerWeights& weights, bool is_first_layer) {
  internal::NamedWeights w("rwkv7_cell", weights);
  const Tensor bonus = w.take("r_k", {kUnknown, kUnknown});
  const int64_t heads = bonus.shape(0);
  const int64_t size = bonus.shape(1);
  const int64_t width = heads * size;
  std::map<std::string, Tensor> p;
  for (const char* name : {"x_r", "x_w", "x_k", "x_v", "x_a", "x_g", "k_k", "k_a"})
    p[name] = reshape(w.take(name, {1, 1, width}), {width});
  for (const char* name : {"ln_x.weight", "ln_x.bias"}) p[name] = w.take(name, {width});
  const Linear receptance = w.linear("receptance", width, width);
  const Linear key = w.linear("key", width, width);
  const Linear value = w.linear("value", width, width);
  const Linear out = w.linear("output", width, width);
  const LowRank decay(w, "w", width);
  const LowRank rate(w, "a", width);
  const LowRank gate(w, "g", width, false);
  // Checkpoints may hold the value residual for the first layer too, where it is not used.
  const std::optional<LowRank> residual =
      !is_first_layer || w.has("v1") ? std::optional(LowRank(w, "v", width)) : std::nullopt;

  const auto step = [=](const Nest<Tensor>& input, const Nest<Tensor>& state) {
    const Tensor x = is_first_layer ? input.leaf() : input[0].leaf();
    const int64_t batch = x.shape(0);
    const Tensor change = state["shift"] - x;
    const auto mixed = [&](const char* name) { return x + change * p.at(name); };
    const auto row = [&](const Tensor& t) { return reshape(t, {batch, heads, 1, size}); };
    const auto column = [&](const Tensor& t) { return reshape(t, {batch, heads, size, 1}); };

    const Tensor r = receptance(mixed("x_r"));
    const Tensor raw_key = key(mixed("x_k"));
    const Tensor a = sigmoid(rate.up(rate.down(mixed("x_a"))));
    const Tensor k = raw_key * (1 + (a - 1) * p.at("k_a"));
    const Tensor retention =
        exp(-std::exp(-0.5) * sigmoid(decay.up(tanh(decay.down(mixed("x_w"))))));
    Tensor v = value(mixed("x_v"));
    const Tensor first = is_first_layer ? v : input[1].leaf();
    if (!is_first_layer && residual)
      v = v + (first - v) * sigmoid(residual->up(residual->down(mixed("x_v"))));
    Tensor removal_key = row(raw_key * p.at("k_k"));
    removal_key =
        removal_key / maximum(sqrt(reduce_sum(removal_key * removal_key, 3, true)), 1e-12);

    // The delta rule: the state decays, loses part of its value for one key, and gains a new value.
    const Tensor wkv = column(retention) * state["wkv"] -
                       column(removal_key * row(a)) * matmul(removal_key, state["wkv"]) +
                       column(k) * row(v);
    const Tensor read =
        reshape(layer_norm(matmul(row(r), wkv), {.epsilon = 64e-5}), {batch, width});
    const Tensor direct = reduce_sum(row(r * k) * expand_dims(bonus, 1), 3, true) * row(v);
    const Tensor y =
        read * p.at("ln_x.weight") + p.at("ln_x.bias") + reshape(direct, {batch, width});
    return Step{tuple(out(y * gate.up(sigmoid(gate.down(mixed("x_g"))))), first),
                dict({{"shift", x}, {"wkv", wkv}})};
  };
  const TensorSpec vector = w.rows({width});
  return w.cell(
      {is_first_layer ? Nest<TensorSpec>(vector) : tuple(vector, vector), tuple(vector, vector),
       dict<TensorSpec>({{"shift", vector}, {"wkv", w.rows({heads, size, size})}})},
      step);
}

}  // namespace nestrnn
