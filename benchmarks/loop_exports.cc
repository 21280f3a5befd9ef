// A GRU that Keras 3 exported as a Loop, beside the same weights as a fused layer. The export
// should take at most 1.3 times as long.
#include <benchmark/benchmark.h>

#include "nestrnn/nestrnn.h"

namespace nestrnn::bench {
namespace {

constexpr int64_t kSteps = 100;
constexpr int64_t kFeatures = 40;

// As Keras has them: a column for each unit of z, r and n.
Arrays keras_weights(int64_t units) {
  Random random(5);
  return {{"w", random.normal({kFeatures, 3 * units}) * 0.1},
          {"r", random.normal({units, 3 * units}) * 0.1},
          {"b", random.normal({2, 3 * units}) * 0.1}};
}

Tensor input_for(const benchmark::State& state) {
  return Random(6).normal({state.range(0), kSteps, kFeatures});
}

void gru_as_loop_export(benchmark::State& state) {
  const Graph graph = Graph::load(NESTRNN_BENCHMARK_DATA "/keras3-gru-loop.onnx",
                                  {.bound_inputs = keras_weights(state.range(1))});
  const Arrays inputs{{"x", input_for(state)}};
  while (state.KeepRunning()) benchmark::DoNotOptimize(graph.run(inputs));
}

void gru_as_fused_layer(benchmark::State& state) {
  const Arrays keras = keras_weights(state.range(1));
  const auto ours = [](const Tensor& weights) {
    const auto [z, r, n] = split<3>(weights, -1);
    return transpose(concat({r, z, n}, -1));
  };
  const std::vector<Tensor> bias = unstack(keras.at("b"));
  Session session{
      Model(gru_cell({ours(keras.at("w")), ours(keras.at("r")), ours(bias[0]), ours(bias[1])}))};
  const Nest<Tensor> input = input_for(state);
  const RnnOptions options{.time_major = false};
  RnnResult result;
  while (state.KeepRunning()) session.run_into(result, input, options);
}

void sizes(benchmark::internal::Benchmark* family) {
  family->ArgNames({"batch", "units"})
      ->ArgsProduct({{1, 16}, {64, 128}})
      ->Unit(benchmark::kMicrosecond);
}
BENCHMARK(gru_as_loop_export)->Apply(sizes);
BENCHMARK(gru_as_fused_layer)->Apply(sizes);

}  // namespace
}  // namespace nestrnn::bench
