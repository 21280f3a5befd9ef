// Gradients and vectorized_map.
#include <benchmark/benchmark.h>

#include "workloads.h"

namespace nestrnn::bench {
namespace {

// Forward and backward to the initial state of a frozen LSTM, as peers.py does in PyTorch.
void state_gradient(benchmark::State& state) {
  const Workload w{"", 4, 1, 1, state.range(1), state.range(1), state.range(0), state.range(2)};
  const Model model = make_model(w);
  const Tensor x = Random(1).uniform({w.steps, w.batch, w.features});
  const Tensor target = Random(2).uniform({w.steps, w.batch, w.hidden});
  const TrainableInitialState start(model.cell());
  const auto loss = [&](const Nest<Tensor>& parameters) {
    return mean_squared_error(
        dynamic_rnn(model.cell(), x, {.initial_state = start(w.batch, parameters)}).outputs,
        target);
  };
  value_and_grad(loss, start.parameters());  // which packs the weights
  while (state.KeepRunning()) benchmark::DoNotOptimize(value_and_grad(loss, start.parameters()));
}
BENCHMARK(state_gradient)
    ->ArgNames({"batch", "hidden", "steps"})
    ->ArgsProduct({{16}, {128}, {100, 1000, 10000}})
    ->Unit(benchmark::kMillisecond);

void dense_layer(benchmark::State& state, bool mapped) {
  Random random(1);
  const Linear layer(random.glorot_uniform(64, 64), random.normal({64}));
  const auto dense = [&](const Tensor& x) { return tanh(layer(x)); };
  const Tensor rows = random.normal({1024, 64});
  while (state.KeepRunning())
    benchmark::DoNotOptimize(mapped ? vectorized_map(dense, rows).leaf() : dense(rows));
}
BENCHMARK_CAPTURE(dense_layer, batched, false)->Unit(benchmark::kMicrosecond);
BENCHMARK_CAPTURE(dense_layer, mapped, true)->Unit(benchmark::kMicrosecond);

}  // namespace
}  // namespace nestrnn::bench
