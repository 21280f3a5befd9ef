// Writes the files of tests/data/release. It is no part of the build, since it must be linked with
// the release: from a built checkout of that, with this file's folder as HERE,
//
//   g++ -std=c++20 -Itests -I{core,nest,rnn,io,serve}/include HERE/write_streams.cc
//       build/tests/libnestrnn_test_support.a -lgtest -Lbuild $(pkg-config --libs build/nestrnn.pc)
//   ./a.out HERE/../data/release
#include <fstream>

#include "stream_cases.h"

namespace nestrnn::test {
namespace {

using Ints = std::vector<int64_t>;

// Enough for every cache to turn over.
constexpr int64_t kLaterFrames = 6;

// A decaying level, on the branch that the rate picks, beside a state of integers.
std::string bound_rate() {
  GraphWriter fast;
  fast.node("Tanh", {"sum"}, {"smooth"}).output("smooth", {1, 3});
  GraphWriter slow;
  slow.node("Neg", {"sum"}, {"rough"}).output("rough", {1, 3});
  GraphWriter graph;
  graph.input("x", {1, 3}).input("rate", {}, DType::int64);
  graph.input("level", {1, 3}).input("samples", {1}, DType::int64);
  graph.constant("sixteen", full({}, 16, DType::int64));
  graph.node("Add", {"x", "level"}, {"sum"})
      .node("Equal", {"rate", "sixteen"}, {"is_fast"})
      .node("If", {"is_fast"}, {"level_out"}, {{"then_branch", &fast}, {"else_branch", &slow}})
      .node("Add", {"samples", "rate"}, {"samples_out"})
      .node("Cast", {"samples_out"}, {"age"}, {{"to", 1}})
      .node("Sqrt", {"age"}, {"scale"})
      .node("Div", {"level_out", "scale"}, {"y"});
  graph.output("y", {1, 3}).output("level_out", {1, 3}).output("samples_out", {1}, DType::int64);
  return graph.model();
}

// Two causal convolutions, the second depthwise and dilated. Each joins its cache to the new
// columns, and keeps the newest.
std::string shifting_cache() {
  Random random(1);
  GraphWriter graph;
  graph.input("x", {1, 3, 2}).input("near", {1, 3, 3}).input("far", {1, 4, 8});
  graph.constant("w1", random.uniform({4, 3, 4}, -1, 1)).constant("b1", random.uniform({4}, -1, 1));
  graph.constant("w2", random.uniform({4, 1, 3}, -1, 1));
  graph.constant("two", Tensor::of<int64_t>({2})).constant("end", Tensor::of<int64_t>({1 << 30}));
  graph.node("Concat", {"near", "x"}, {"first"}, {{"axis", 2}})
      .node("Slice", {"first", "two", "end", "two"}, {"near_out"})
      .node("Conv", {"first", "w1", "b1"}, {"mixed"})
      .node("Tanh", {"mixed"}, {"hidden"})
      .node("Concat", {"far", "hidden"}, {"second"}, {{"axis", 2}})
      .node("Slice", {"second", "two", "end", "two"}, {"far_out"})
      .node("Conv", {"second", "w2"}, {"y"}, {{"group", 4}, {"dilations", Ints{4}}});
  graph.output("y", {1, 4, 2}).output("near_out", {1, 3, 3}).output("far_out", {1, 4, 8});
  return graph.model();
}

void write_case(const StreamCase& stream, const std::filesystem::path& folder) {
  const Model model = Model::load(stream.model, stream.options);
  Random random(2);
  const auto frames = [&](int64_t steps, int64_t rows) {
    const Shape shape = stream.frame.with_axis(0, rows).with_axis(0, steps);
    return as_nest({{model.input_names()[0], random.uniform(shape, -1, 1)}});
  };

  // Of different ages, so that their caches have shifted by different amounts.
  const std::vector<StreamId> ids{7, 3, ~StreamId{0}, 40};
  const Ints ages{5, 1, 2, 0};
  Streams streams(model);
  for (size_t i = 0; i < ids.size(); ++i) {
    streams.open(ids[i]);
    if (ages[i] > 0) streams.step({&ids[i], 1}, frames(ages[i], 1));
  }
  write_arrays(folder / "streams.safetensors", streams.export_state(ids));

  const Tensors inputs = frames(kLaterFrames, std::ssize(ids));
  const Tensors outputs = streams.step(ids, inputs);
  const Arrays last = streams.export_state(ids).arrays;
  Arrays state;
  for (const std::string& name : model.state_names()) state[name] = last.at(name);
  save_nest(folder / "later.safetensors",
            dict({{"inputs", inputs}, {"outputs", outputs}, {"state", as_nest(state)}}));
}

void write_cases(const std::filesystem::path& root) {
  const std::map<std::string, std::string> graphs{{"bound-rate", bound_rate()},
                                                  {"shifting-cache", shifting_cache()}};
  for (StreamCase& stream : stream_cases()) {
    const std::filesystem::path folder = root / stream.name;
    std::filesystem::create_directories(folder);
    if (graphs.contains(stream.name)) {
      stream.model = folder / "model.onnx";
      std::ofstream(stream.model, std::ios::binary) << graphs.at(stream.name);
    }
    write_case(stream, folder);
  }
}

}  // namespace
}  // namespace nestrnn::test

int main(int argc, char** argv) try {
  if (argc != 2) throw std::invalid_argument("usage: write_streams FOLDER");
  nestrnn::test::write_cases(argv[1]);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
