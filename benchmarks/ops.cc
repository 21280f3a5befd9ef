// What a small op costs, which is what a custom cell is made of.
#include <benchmark/benchmark.h>

#include "nestrnn/nestrnn.h"

namespace nestrnn::bench {
namespace {

template <class Op>
void small_op(benchmark::State& state, const Op& op) {
  const Tensor x = Random(1).normal({1, 64});
  while (state.KeepRunning()) benchmark::DoNotOptimize(op(x));
}

BENCHMARK_CAPTURE(small_op, add, [](const Tensor& x) { return x + x; });
BENCHMARK_CAPTURE(small_op, tanh, [](const Tensor& x) { return tanh(x); });
BENCHMARK_CAPTURE(small_op, split, [](const Tensor& x) { return split<4>(x, 1); });
BENCHMARK_CAPTURE(small_op, concat, [](const Tensor& x) { return concat({x, x}, 1); });
BENCHMARK_CAPTURE(small_op, layer_norm, [](const Tensor& x) { return layer_norm(x); });
BENCHMARK_CAPTURE(small_op, dict, [](const Tensor& x) { return dict({{"c", x}, {"h", x}}); });

}  // namespace
}  // namespace nestrnn::bench
