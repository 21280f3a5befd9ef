#include "serve/streaming.h"

#include <cstdlib>

#include "support/graphs.h"

namespace nestrnn::test {
namespace {

using OnnxStreams = GraphTest;
using Ints = std::vector<int64_t>;

// Sends each stream its frames [steps, ...] through a batcher, in chunks of mixed length, and
// compares every answer with plain calls of the graph.
void expect_as_alone(const std::filesystem::path& file, const LoadOptions& options,
                     const std::vector<Arrays>& streams) {
  const Graph graph = Graph::load(file, options);
  const Streams table(Model::load(file, options));
  Batcher batcher(table, {.max_batch = std::ssize(streams), .max_wait = std::chrono::hours(1)});
  std::vector<std::future<Tensors>> answers;
  for (const bool is_first : {true, false}) {
    for (StreamId id = 0; id < streams.size(); ++id) {
      const int64_t cut = 1 + static_cast<int64_t>(id % 2);
      const auto part = [&](const Tensor& x) {
        return slice(x, 0, is_first ? 0 : cut, is_first ? cut : x.shape(0));
      };
      answers.push_back(batcher.submit({id, map_structure(part, as_nest(streams[id])), is_first}));
    }
  }
  batcher.shutdown();
  EXPECT_EQ(batcher.counters().batches, 2);

  for (size_t id = 0; id < streams.size(); ++id) {
    const auto join = [](const Tensor& a, const Tensor& b) { return concat({a, b}, 0); };
    const Tensors got = map_structure(join, answers[id].get(), answers[streams.size() + id].get());
    Arrays inputs;
    for (int64_t t = 0; t < got.leaves()[0].shape(0); ++t) {
      for (const auto& [name, frames] : streams[id]) inputs[name] = unstack(frames)[t];
      Arrays outputs = graph.run(inputs);
      for (const StatePair& pair : graph.state()) inputs[pair.input] = outputs[pair.output];
      for (const std::string& name : table.model().output_names())
        EXPECT_TRUE(same(unstack(got[name])[t], outputs[name])) << name << " of stream " << id;
    }
  }
}

std::vector<Arrays> random_streams(int64_t count, const std::string& name, const Shape& frame) {
  std::vector<Arrays> streams;
  for (const Tensor& x : unstack(Weights()(frame.with_axis(0, 4).with_axis(0, count))))
    streams.push_back({{name, x}});
  return streams;
}

TEST_F(OnnxStreams, BatchWhereTheStatesBatchIsAxis1) {
  for (const int64_t steps : {1, 3}) {
    expect_as_alone(onnx_case("script-gru-chunk"), {.state = {{"state", "state_out"}}},
                    random_streams(5, "spectrum", {1, steps, 6}));
  }
}

TEST_F(OnnxStreams, BatchInAGraphFixedAtBatch1) {
  const std::vector<StatePair> state = inspect_graph(onnx_case("script-policy-step")).likely_state;
  EXPECT_EQ(state, (std::vector<StatePair>{{"h_in", "h_out"}, {"c_in", "c_out"}}));
  expect_as_alone(onnx_case("script-policy-step"), {.state = state},
                  random_streams(3, "obs", {1, 8}));
}

TEST_F(OnnxStreams, StayApartWhereAnOpenAxisIsNoBatch) {
  GraphWriter graph;
  graph.input("x", {-1, 2}).node("Softmax", {"x"}, {"y"}, {{"axis", 0}}).output("y", {-1, 2});
  expect_as_alone(put("m.onnx", graph.model()), {}, random_streams(3, "x", {1, 2}));
}

TEST_F(OnnxStreams, StayApartWhereAStepLosesTheBatchAxis) {
  GraphWriter picks;
  picks.input("x", {-1, 2})
      .input("id", {-1}, DType::int64)
      .constant("zero", zeros({}, DType::int64));
  picks.node("Gather", {"id", "zero"}, {"first"})
      .node("Cast", {"first"}, {"shift"}, {{"to", 1}})
      .node("Add", {"x", "shift"}, {"y"});
  GraphWriter clamps;
  clamps.input("x", {-1, 2}).input("id", {-1}, DType::int64).constant("range", full({}, 2));
  clamps.node("ReduceMax", {"x"}, {"top"})
      .node("Sub", {"top", "range"}, {"low"})
      .node("Max", {"x", "low"}, {"y"});
  std::vector<Arrays> streams = random_streams(3, "x", {1, 2});
  for (int64_t i = 0; Arrays & stream : streams) {
    stream["x"] = stream["x"] + 10 * i;
    stream["id"] = full({4, 1}, i++, DType::int64);
  }
  for (GraphWriter* graph : {&picks, &clamps})
    expect_as_alone(put("m.onnx", graph->output("y", {-1, 2}).model()), {}, streams);
}

// A rate of zero, which is what padding holds, would be an error.
TEST_F(OnnxStreams, MayShareOrBindOrDifferInAnInput) {
  GraphWriter graph;
  graph.input("x", {-1, 2})
      .input("rate", {}, DType::int64)
      .constant("sixty", full({}, 60, DType::int64));
  graph.node("Div", {"sixty", "rate"}, {"n"}).node("Cast", {"n"}, {"scale"}, {{"to", 1}});
  const auto file =
      put("m.onnx", graph.node("Mul", {"x", "scale"}, {"y"}).output("y", {-1, 2}).model());
  std::vector<Arrays> streams = random_streams(3, "x", {1, 2});
  expect_as_alone(file, {.bound_inputs = {{"rate", full({}, 5, DType::int32)}}}, streams);
  for (const int64_t spread : {0, 1}) {
    for (int64_t i = 0; Arrays & stream : streams)
      stream["rate"] = full({4}, 2 + spread * i++, DType::int64);
    expect_as_alone(file, {}, streams);
  }
}

TEST_F(OnnxStreams, WithCarriedStateGiveInChunksWhatTheyGiveWhole) {
  for (const auto& [name, time] :
       {std::pair("script-lstm", 0), std::pair("script-gru-stacked-batch-first", 1)}) {
    const Arrays whole = read_arrays(onnx_case(name).parent_path() / "input.npz").arrays;
    const Tensor x = whole.at("x");
    const Graph graph = Graph::load(onnx_case(name), {.carry_state = true});
    Arrays inputs;
    std::vector<Tensor> pieces;
    for (const Tensor& chunk : split(x, {1, 3, x.shape(time) - 4}, time)) {
      inputs["x"] = chunk;
      Arrays outputs = graph.run(inputs);
      for (const StatePair& pair : graph.state()) inputs[pair.input] = outputs[pair.output];
      pieces.push_back(outputs["y"]);
    }
    EXPECT_TRUE(same(concat(pieces, time), Graph::load(onnx_case(name)).run(whole)["y"])) << name;
  }
  expect_as_alone(onnx_case("script-last-step-classifier"), {.carry_state = true},
                  random_streams(3, "x", {1, 2, 7}));
}

// Its export also picks the first step, but only for a shape.
TEST_F(OnnxStreams, CarryTheStateOfAMaskedKerasLoop) {
  const std::filesystem::path file = onnx_case("keras3-mask-zero-lstm");
  const Graph graph = Graph::load(file, {.carry_state = true});
  const std::string& name = graph.inputs()[0].name;
  const Tensor x = read_arrays(file.parent_path() / "input.npz").arrays.at(name);
  Arrays inputs;
  Arrays outputs;
  for (const Tensor& chunk : split(x, {1, 2, x.shape(1) - 3}, 1)) {
    inputs[name] = chunk;
    outputs = graph.run(inputs);
    for (const StatePair& pair : graph.state()) inputs[pair.input] = outputs[pair.output];
  }
  const auto [output, expected] = *read_arrays(file.parent_path() / "expected.npz").arrays.begin();
  EXPECT_TRUE(near(outputs[output], expected, 1e-5));
}

TEST_F(OnnxStreams, CarryWhatIsHiddenBehindTheGraphsOwnCache) {
  Weights draw;
  GraphWriter graph;
  graph.input("x", {1, 2, -1}).input("cache", {1, 2, 2}).constant("w", draw({2, 2, 3}));
  for (const auto& [name, value] : {std::pair("from", -2), {"to", 1 << 30}, {"time", 2}, {"k", 1}})
    graph.constant(name, Tensor::of<int64_t>({value}));
  graph.node("Concat", {"cache", "x"}, {"all"}, {{"axis", 2}})
      .node("Slice", {"all", "from", "to", "time"}, {"cache_out"})
      .node("Conv", {"all", "w"}, {"a"})
      .node("Conv", {"a", "w"}, {"b"}, {{"pads", Ints{2, 0}}})
      .node("TopK", {"b", "k"}, {"y"}, {{"axis", 1}});
  graph.output("y", {1, 1, -1}).output("cache_out", {1, 2, 2});
  const Graph whole = load(graph, {.state = {{"cache", "cache_out"}}});
  const Graph carried = load(graph, {.state = {{"cache", "cache_out"}}, .carry_state = true});
  ASSERT_EQ(carried.state().size(), 2);

  const Tensor x = draw({1, 2, 7});
  Arrays inputs;
  std::vector<Tensor> pieces;
  for (const Tensor& chunk : split(x, {1, 4, 2}, 2)) {
    inputs["x"] = chunk;
    Arrays outputs = carried.run(inputs);
    for (const StatePair& pair : carried.state()) inputs[pair.input] = outputs[pair.output];
    pieces.push_back(outputs["y"]);
  }
  EXPECT_TRUE(same(concat(pieces, 2), whole.run({{"x", x}})["y"]));
}

TEST_F(OnnxStreams, WithADelayStartFromZeroStateToo) {
  GraphWriter graph;
  graph.input("x", {1, 1, -1}).constant("w", full({1, 1, 3}, 1)).output("y", {1, 1, -1});
  graph.node("Conv", {"x", "w"}, {"y"}, {{"pads", Ints{1, 1}}});
  const Cell cell = load(graph, {.carry_state = true}).cell();
  const Step step =
      cell(dict({{"x", floats({1, 2, 4}, {1, 1, 1, 3})}}), zero_state(cell.spec().state, 1));
  EXPECT_TRUE(same(step.output["y"], floats({0, 3, 7}, {1, 1, 1, 3})));
}

TEST_F(OnnxStreams, CantCarryTheStateOfAGraphThatLooksAheadOrMixesSteps) {
  const auto refuses = [](const std::filesystem::path& file, const std::string& text) {
    return throws([&] { Graph::load(file, {.carry_state = true}); }, text, ErrorCode::unsupported);
  };
  EXPECT_TRUE(refuses(onnx_case("script-tagger"), "LSTM node '/rnn/LSTM' is bidirectional"));
  EXPECT_TRUE(refuses(onnx_case("script-gru-chunk"), "starts from an input"));
  const auto ending_in = [&](const std::string& op,
                             const std::map<std::string, GraphWriter::Attribute>& attributes) {
    Weights draw;
    GraphWriter graph;
    graph.input("x", {-1, 1, 3}).constant("w", draw({1, 12, 3})).constant("r", draw({1, 12, 4}));
    graph.node("GRU", {"x", "w", "r"}, {"h"})
        .node(op, {"h"}, {"y"}, attributes)
        .output("y", {-1, -1, -1, -1});
    return put("m.onnx", graph.model(11));
  };
  EXPECT_TRUE(
      refuses(ending_in("ReduceMean", {{"axes", Ints{0}}}), "ReduceMean node 'y' is a reduction"));
  EXPECT_TRUE(refuses(ending_in("ArgMax", {{"axis", 0}}), "ArgMax node 'y'"));
  EXPECT_TRUE(refuses(ending_in("Softmax", {{"axis", 0}}), "Softmax node 'y'"));
  EXPECT_TRUE(refuses(ending_in("ReduceMax", {}), "ReduceMax node 'y'"));
  const auto window = [&](int64_t axis) {
    return ending_in("Slice",
                     {{"starts", Ints{-20}}, {"ends", Ints{1 << 30}}, {"axes", Ints{axis}}});
  };
  EXPECT_TRUE(refuses(window(0), "Slice node 'y'"));
  EXPECT_EQ(Graph::load(window(3), {.carry_state = true}).state().size(), 1);
  EXPECT_TRUE(refuses(onnx_case("node-gru-layout"), "starts from an input"));
  EXPECT_EQ(Graph::load(ending_in("ReduceMean", {{"axes", Ints{3}}}), {.carry_state = true})
                .state()
                .size(),
            1);
}

}  // namespace
}  // namespace nestrnn::test
