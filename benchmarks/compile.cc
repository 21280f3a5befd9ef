// The time to load and compile a graph, which should grow as its nodes do.
#include <filesystem>
#include <fstream>
#include <string>

#include <benchmark/benchmark.h>
#include <protozero/pbf_writer.hpp>
#include <unistd.h>

#include "nestrnn/nestrnn.h"
#include "nestrnn/serve/diagnostics.h"

namespace nestrnn::bench {
namespace {

constexpr int64_t kUnits = 16;

// These write the fields of onnx.proto, by their numbers.

std::string field(uint32_t number, const std::string& bytes) {
  std::string text;
  protozero::pbf_writer(text).add_string(number, bytes);
  return text;
}

std::string field(uint32_t number, int64_t value) {
  std::string text;
  protozero::pbf_writer(text).add_int64(number, value);
  return text;
}

// float32 [1, kUnits].
std::string port(const std::string& name) {
  const std::string sizes = field(1, field(1, 1)) + field(1, field(1, kUnits));
  return field(1, name) + field(2, field(1, field(1, 1) + field(2, sizes)));
}

std::string weight(const std::string& name) {
  const Tensor values = Random(1).normal({kUnits, kUnits});
  const std::string bytes(reinterpret_cast<const char*>(values.data<float>().data()),
                          values.size() * sizeof(float));
  return field(
      5, field(1, kUnits) + field(1, kUnits) + field(2, 1) + field(8, name) + field(9, bytes));
}

std::string value(int64_t node) { return node == 0 ? "x" : "v" + std::to_string(node); }

// Each node reads the one before it, and `second` if that is not empty.
struct Link {
  std::string op;
  std::string second{};
};

std::string repeat(const std::vector<Link>& links, int64_t nodes) {
  std::string graph = field(11, port("x")) + field(12, port(value(nodes))) + weight("w");
  for (int64_t i = 0; i < nodes; ++i) {
    const auto& [op, second] = links[i % links.size()];
    graph += field(1, field(1, value(i)) + (second.empty() ? "" : field(1, second)) +
                          field(2, value(i + 1)) + field(4, op));
  }
  return field(1, 8) + field(8, field(2, 18)) + field(7, graph);
}

void compile(benchmark::State& state, const std::vector<Link>& links) {
  const std::filesystem::path path = std::filesystem::temp_directory_path() /
                                     ("nestrnn-compile-" + std::to_string(getpid()) + ".onnx");
  std::ofstream(path, std::ios::binary) << repeat(links, state.range(0));
  if (detail::describe_plan(Model::load(path)).find("no plan") != std::string::npos)
    state.SkipWithError("the graph has no plan");
  for ([[maybe_unused]] const auto iteration : state) benchmark::DoNotOptimize(Model::load(path));
  state.SetItemsProcessed(state.iterations() * state.range(0));
  std::filesystem::remove(path);
}

void in_two_sizes(benchmark::internal::Benchmark* benchmark) {
  benchmark->Arg(10'000)->Arg(100'000)->Unit(benchmark::kMillisecond);
}

BENCHMARK_CAPTURE(compile, chain, {{"Tanh"}, {"Add", "x"}})->Apply(in_two_sizes);
BENCHMARK_CAPTURE(compile, unrolled_cell, {{"MatMul", "w"}, {"Add", "x"}, {"Tanh"}})
    ->Apply(in_two_sizes);

}  // namespace
}  // namespace nestrnn::bench
