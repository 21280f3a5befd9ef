// A nest of 16 tensors, as peers.py gives to optree.
#include <benchmark/benchmark.h>

#include "nestrnn/nestrnn.h"

namespace nestrnn::bench {
namespace {

Nest<Tensor> sixteen_leaves() {
  const auto layer = [] {
    return dict({{"c", zeros({1})}, {"h", zeros({1})}, {"rest", tuple(zeros({1}), zeros({1}))}});
  };
  return list(layer(), layer(), layer(), layer());
}

void nest_map(benchmark::State& state) {
  const Nest<Tensor> nest = sixteen_leaves();
  while (state.KeepRunning())
    benchmark::DoNotOptimize(map_structure([](const Tensor& x) { return x; }, nest));
}
BENCHMARK(nest_map);

// The time includes moving the leaves back for the next round.
void nest_pack(benchmark::State& state) {
  const Structure structure = sixteen_leaves().structure();
  std::vector<Tensor> leaves = flatten(sixteen_leaves());
  const auto movable = [&]() -> std::vector<Tensor>&& { return std::move(leaves); };
  while (state.KeepRunning()) {
    Nest<Tensor> nest = pack_sequence_as(structure, movable());
    benchmark::DoNotOptimize(nest);
    std::ranges::move(nest.leaves(), leaves.begin());
  }
}
BENCHMARK(nest_pack);

}  // namespace
}  // namespace nestrnn::bench
