// Built-in cells, through a warm Session.
#include <benchmark/benchmark.h>

#include "workloads.h"

namespace nestrnn::bench {
namespace {

void run_workload(benchmark::State& state, const Workload& w) {
  Session session(make_model(w));
  const Nest<Tensor> input = Random(3).normal({w.steps, w.batch, w.features});
  const RnnOptions options{.lengths = make_lengths(w)};
  RnnResult result = session.run(input, options);
  while (state.KeepRunning()) session.run_into(result, input, options);
  const double flops = w.flops() * reduce_sum(options.lengths).item<int32_t>();
  state.counters["FLOP"] = {flops, benchmark::Counter::kIsIterationInvariantRate};
}

const bool kRegistered = [] {
  for (const Workload& w : kWorkloads) {
    benchmark::RegisterBenchmark(w.name, run_workload, w)->Unit(benchmark::kMicrosecond);
  }
  return true;
}();

// With no bias and no input, a state that starts small spends most of its steps among the
// denormals, unless they are flushed. The two times should be alike.
void fading_state(benchmark::State& state, double start) {
  const Cell cell = rnn_cell({zeros({64, 1}), Random(4).orthogonal(64, 64) * 0.99});
  Session session{Model(cell)};
  const Nest<Tensor> input = zeros({1000, 1, 1});
  const RnnOptions options{.initial_state = full({1, 64}, start)};
  RnnResult result;
  while (state.KeepRunning()) session.run_into(result, input, options);
}
BENCHMARK_CAPTURE(fading_state, normal, 0.5)->Unit(benchmark::kMicrosecond);
BENCHMARK_CAPTURE(fading_state, denormal, 1e-37)->Unit(benchmark::kMicrosecond);

}  // namespace
}  // namespace nestrnn::bench
