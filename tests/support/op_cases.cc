#include "support/op_cases.h"

namespace nestrnn::test {
namespace {

using A = const Tensors&;

// Integers from 0 to count - 1 that depend on x, and so differ between examples, but don't move
// when x moves a little.
Tensor picks(const Tensor& x, int64_t count) { return mod(cast(x * 3, DType::int32), count); }

Tensors both(const RnnResult& result) { return tuple(result.outputs, result.state); }

// The state has a scalar, which counts steps and feeds the output.
Cell timed_cell(DType dtype, const Tensor& gain) {
  const TensorSpec row = per_row({2}, dtype);
  return {{row, tuple(row, TensorSpec({}, dtype)), tuple(row, TensorSpec({}, dtype))},
          [=](const Tensor& x, A state) {
            const Tensors next = tuple(tanh(state[0] * gain + x / (state[1] + 1)), state[1] + 1);
            return Step{next, next};
          }};
}

std::vector<RuleCase> op_cases() {
  return {
      {"arithmetic",
       {{2, 3}, {3}, {2, 1}},
       [](A a) {
         return tuple(a[0] + a[1], a[2] - a[1], a[0] * a[2], a[1] / (abs(a[0]) + 1), -a[0]);
       }},
      {"powers",
       {{4}, {4}},
       [](A a) {
         return tuple(exp(a[0]), log(abs(a[0])), sqrt(abs(a[0])), pow(abs(a[0]), a[1]),
                      pow(a[0], 2), pow(a[0] * 0, 0));
       }},
      {"bounds",
       {{2, 3}, {3}},
       [](A a) { return tuple(minimum(a[0], a[1]), maximum(a[0], a[1]), clip(a[0], -0.5, 0.5)); }},
      {"activations",
       {{9}},
       [](A a) {
         return tuple(sigmoid(a[0]), tanh(a[0]), relu(a[0]), Activation::softsign()(a[0]),
                      Activation::hard_sigmoid(0.7)(a[0]), Activation::linear()(a[0]));
       }},
      {"where", {{2, 3}, {3}, {2, 1}}, [](A a) { return where(greater(a[2], a[1]), a[0], a[1]); }},
      {"reductions",
       {{2, 3, 2}},
       [](A a) {
         return tuple(reduce_sum(a[0], {{0, 2}}), reduce_mean(a[0]), reduce_max(a[0], {{1}, true}),
                      reduce_min(a[0], {{1, 2}}), argmax(a[0], 1), top_k(a[0], 1).values);
       }},
      {"softmax", {{2, 3}}, [](A a) { return tuple(softmax(a[0]), log_softmax(a[0], 0)); }},
      {"layer_norm", {{2, 3}, {3}, {3}}, [](A a) { return layer_norm(a[0], {a[1], a[2]}); }},
      {"recent_activations",
       {{2, 3}, {3}},
       [](A a) {
         return tuple(softplus(a[0]), silu(a[0]), gelu(a[0]), gelu(a[0], {true}),
                      rms_norm(a[0], {a[1]}));
       }},
      {"sequences",
       {{3, 2}, {3, 2}, {2}, {2, 1, 2}, {1, 2, 2}},
       [](A a) {
         return tuple(cumsum(a[0], 0), linear_recurrence(a[0], a[1], {0, a[2]}),
                      causal_conv1d(a[0], a[3], {a[2]}).output, causal_conv1d(a[0], a[4]).output,
                      einsum("ti,tj,j->i", {a[0], a[1], a[2]}));
       }},
      {"matmul",
       {{2, 1, 2, 3}, {3, 3, 2}, {3, 4}},
       [](A a) {
         return tuple(matmul(a[0], a[1]), matmul(a[0], a[2]), matmul(transpose(a[2]), a[1]));
       }},
      {"linear",
       {{2, 3}, {4, 3}, {4}, {3}},
       [](A a) { return tuple(Linear(a[1], a[2])(a[0]), Linear(a[1])(a[3])); }},
      {"views",
       {{2, 3, 1}},
       [](A a) {
         return tuple(reshape(transpose(a[0], {2, 0, 1}), {3, -1}), transpose(a[0]).clone(),
                      broadcast_to(a[0], {2, 2, 3, 2}), tile(a[0], {2, 1, 3}));
       }},
      {"parts",
       {{2, 6}, {2, 1}},
       [](A a) {
         return tuple(slice(a[0], 1, 1, 5, 3), split<2>(a[0], 1)[1], concat({a[1], a[0], a[1]}, 1),
                      stack({unstack(a[0], 1)[4], squeeze(a[1], 1)}, 1));
       }},
      {"gather",
       {{3, 4, 2}, {2, 3}},
       [](A a) { return tuple(gather(a[0], picks(a[1], 3)), gather(a[0], picks(a[1], 4), 1)); }},
      {"reverse_sequence",
       {{2, 3, 4}, {2}},
       [](A a) { return reverse_sequence(a[0], picks(a[1], 5), {2, 0}); }},
      {"rows",
       {{3, 2}, {3, 2}, {3}},
       [](A a) {
         const Tensors nest = tuple(a[0], a[2]);
         return tuple(batched_where(greater(a[2], 0), nest, tuple(a[1], -a[2])),
                      gather_states(nest, picks(a[2], 3)), transpose_batch_time(nest),
                      list_of(reverse_seq({a[0], a[1]}, picks(a[2], 3))));
       }},
      {"losses",
       {{3, 2, 4}, {3, 2, 4}, {2}, {3, 2}},
       [](A a) {
         return tuple(mean_squared_error(a[0], a[1], {picks(a[2], 4)}),
                      cross_entropy(a[0], picks(a[3], 4), {picks(a[2], 4)}));
       }},
  };
}

std::vector<RuleCase> loop_cases() {
  return {
      {"rnn",
       {{3, 2, 2}, {2, 2}, {2, 2}, {2}, {2}},
       [](A a) {
         return both(dynamic_rnn(rnn_cell({a[2], a[2] * 0.5, a[3]}), a[0], {picks(a[4], 4), a[1]}));
       }},
      {"gru",
       {{3, 2, 1}, {6, 1}, {6, 2}, {6}, {2}},
       [](A a) {
         const RecurrentWeights weights{a[1], a[2], a[3], -2 * a[3]};
         const BidirectionalResult result = bidirectional_dynamic_rnn(
             gru_cell(weights), gru_cell(weights, {false}), a[0], {picks(a[4], 4)});
         return tuple(result.outputs_fw, result.outputs_bw, result.state_bw);
       }},
      {"lstm",
       {{2, 1}, {8, 1}, {8, 1}, {1, 2}, {3, 2}},
       [](A a) {
         const Cell cell = residual_cell(lstm_cell(
             {a[1], a[2]},
             {.projection = a[3], .peepholes = a[4], .forget_bias = 1, .cell_clip = 0.4}));
         return list_of(static_rnn(cell, {a[0], -a[0], a[0]}).outputs);
       }},
      {"frozen_cells",
       {{2, 3, 2}, {2}},
       [](A a) {
         std::vector<Tensors> results;
         for (const BuiltIn& kind : built_in_cells()) {
           Weights draw(a[0].leaf().dtype(), a[0].leaf().device());
           results.push_back(both(dynamic_rnn(kind.make(draw, 2, 3), a[0],
                                              {.lengths = picks(a[1], 4), .time_major = false})));
         }
         return list_of(results);
       }},
      {"custom_cell",
       {{4, 2, 2}, {2}, {2}, {4, 2}},
       [](A a) {
         const Cell cell = timed_cell(a[0].leaf().dtype(), a[1]);
         return tuple(both(dynamic_rnn(cell, a[0], {.lengths = picks(a[2], 5), .reverse = true})),
                      both(dynamic_rnn(cell, a[0], {.mask = greater(a[3], 0)})));
       }},
      {"raw_rnn",
       {{2, 2}, {2}, {2}},
       [](A a) {
         const auto feed_back = [&](int64_t t, A output, A, A total) {
           return LoopStep{.finished = greater_equal(t, picks(a[2], 4)),
                           .input = t == 0 ? a[0] : output[0],
                           .loop_state = t == 0 ? a[0].leaf() : total + output[0]};
         };
         const RawRnnResult result = raw_rnn(timed_cell(a[0].leaf().dtype(), a[1]), feed_back);
         return tuple(reduce_sum(result.outputs[0], {{0}}), result.state, result.loop_state);
       }},
      {"control_flow",
       {{3, 2}, {2}, {}},
       [](A a) {
         const Tensors loop = while_loop([](A v) { return greater(v[0], 0); },
                                         [&](A v) { return tuple(v[0] - 1, tanh(v[1] * a[1])); },
                                         tuple(picks(a[2], 4), a[1]));
         return tuple(loop, scan([](A sum, A row) { return sum * row; }, a[0], {a[1], true}),
                      cond(
                          greater(a[2], 0), [&] { return a[1] * a[1]; }, [&] { return -a[1]; }),
                      for_loop([&](int64_t i) { return a[1] * i; }, 2));
       }},
      {"bridge_and_attention",
       {{2, 3, 2}, {2, 2}, {5, 2}, {2}, {2}},
       [](A a) {
         const Linear mixer(concat({a[1], -a[1]}, 1));
         const Cell cell =
             attention_cell(mixer, a[0], {.memory_lengths = picks(a[4], 4), .score_vector = a[3]});
         return both(dynamic_rnn(
             cell, stack({a[1], a[1]}),
             {{}, dense_bridge(a[1], cell.spec().state, Linear(a[2]), Activation::tanh())}));
       }},
      {"vectorized_map",
       {{3, 2}, {2}},
       [](A a) {
         return vectorized_map([&](const Tensor& row) { return softmax(row * a[1]); }, a[0]);
       }},
      {"value_and_grad",
       {{3, 2}, {2}},
       [](A a) {
         const auto inner = [&](const Tensor& x) {
           return reduce_sum(tanh(gather(x, picks(a[1], 3)) * a[1]));
         };
         return value_and_grad(inner, a[0]).gradients;
       }},
  };
}

}  // namespace

Tensors RuleCase::arguments(uint64_t seed, DType dtype) const {
  Random random(seed, dtype);
  std::vector<Tensors> leaves;
  leaves.reserve(shapes.size());
  for (const Shape& shape : shapes) leaves.emplace_back(random.normal(shape));
  return list_of(leaves);
}

Tensor RuleCase::loss(const Tensors& args) const {
  Random random(99, DType::float64);
  Tensor sum = zeros({}, DType::float64, args.leaves()[0].device());
  for (const Tensor& leaf : flatten(compute(args))) {
    if (is_floating(leaf.dtype()))
      sum = sum +
            reduce_sum(cast(leaf, DType::float64) * random.normal(leaf.shape()).to(leaf.device()));
  }
  return sum;
}

const std::vector<RuleCase>& rule_cases() {
  static const std::vector<RuleCase> cases = [] {
    std::vector<RuleCase> all = op_cases();
    std::ranges::move(loop_cases(), std::back_inserter(all));
    return all;
  }();
  return cases;
}

}  // namespace nestrnn::test
