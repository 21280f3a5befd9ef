// The options that name a graph's inputs and outputs, and the search for state.
#include "nestrnn/core/log.h"
#include "support/graphs.h"

namespace nestrnn::test {
namespace {

using Pairs = std::vector<StatePair>;

class OnnxPorts : public GraphTest {
 protected:
  Verdict refuses(const GraphWriter& graph, const LoadOptions& options, const std::string& text) {
    return throws([&] { load(graph, options); }, text);
  }

  Model model_of(const GraphWriter& graph, const LoadOptions& options) {
    return Model::load(put("model.onnx", graph.model()), options);
  }
};

// Two running sums in a row, which scale the signal. All ports have one shape.
GraphWriter two_sums(const GraphWriter::Names& in = {"wav_in", "cache_in_0", "cache_in_1"},
                     const GraphWriter::Names& out = {"wav_out", "cache_out_0", "cache_out_1"}) {
  GraphWriter graph;
  for (const std::string& name : in) graph.input(name, {-1, 2});
  for (const std::string& name : out) graph.output(name, {-1, 2});
  graph.node("Abs", {in[0]}, {"u"}).node("Add", {"u", in[1]}, {out[1]});
  graph.node("Abs", {out[1]}, {"v"}).node("Add", {"v", in[2]}, {out[2]});
  return graph.node("Abs", {out[2]}, {"w"}).node("Mul", {"w", in[0]}, {out[0]});
}

Pairs both_sums() { return {{"cache_in_0", "cache_out_0"}, {"cache_in_1", "cache_out_1"}}; }

// y = x * gain + sum, where gain is 2 and sum is [10, 20] by default.
GraphWriter with_defaults() {
  GraphWriter graph;
  graph.input("x", {-1, 2}).input("gain", {}).input("sum", {-1, 2}).output("y", {-1, 2});
  graph.constant("gain", full({}, 2)).constant("sum", floats({10, 20}, {1, 2}));
  return graph.node("Mul", {"x", "gain"}, {"u"}).node("Add", {"u", "sum"}, {"y"});
}

GraphWriter echo(const Shape& shape) {
  return GraphWriter().input("x", shape).output("y", shape).node("Identity", {"x"}, {"y"});
}

TEST_F(OnnxPorts, FindsStateAndLeavesTheSignal) {
  EXPECT_EQ(load(two_sums(), {.auto_state = true}).state(), both_sums());
  EXPECT_EQ(inspect_graph(path("model.onnx")).likely_state, both_sums());
  EXPECT_EQ(model_of(two_sums(), {.auto_state = true}).fingerprint(),
            model_of(two_sums(), {.state = both_sums()}).fingerprint());
  EXPECT_EQ(load(two_sums(), {.state = {both_sums()[0]}, .auto_state = true}).state(), both_sums());
}

TEST_F(OnnxPorts, FollowsTheDataWhereNamesAreMuteOrMislead) {
  EXPECT_EQ(load(two_sums({"p", "q", "r"}, {"a", "b", "d"}), {.auto_state = true}).state(),
            (Pairs{{"q", "b"}, {"r", "d"}}));
  EXPECT_EQ(load(two_sums({"x", "h_1", "h_2"}, {"y", "h_2_out", "h_1_out"}), {.auto_state = true})
                .state(),
            (Pairs{{"h_1", "h_2_out"}, {"h_2", "h_1_out"}}));
}

TEST_F(OnnxPorts, CarriesHiddenStateWhereThereAreNoPairs) {
  const auto file = onnx_case("script-gru-stacked-batch-first");
  EXPECT_EQ(Model::load(file, {.auto_state = true}).fingerprint(),
            Model::load(file, {.carry_state = true}).fingerprint());
}

TEST_F(OnnxPorts, ListsTheChoicesOfAnAmbiguousPair) {
  GraphWriter graph;
  graph.input("x", {3}).input("s", {3}).output("a", {3}).output("b", {3});
  graph.node("Add", {"x", "s"}, {"a"}).node("Sub", {"x", "s"}, {"b"});
  EXPECT_TRUE(refuses(graph, {.auto_state = true}, "ambiguous: s=a or s=b"));
  EXPECT_TRUE(inspect_graph(path("model.onnx")).likely_state.empty());
  EXPECT_EQ(load(graph, {.state = {{"s", "b"}}, .auto_state = true}).state().size(), 1);
}

TEST_F(OnnxPorts, ExpandsPatternsAndWarnsOfAnOutputUsedTwice) {
  const StatePair pattern{"cache_in_*", "cache_out_*"};
  EXPECT_EQ(load(two_sums(), {.state = {pattern}}).state(), both_sums());
  EXPECT_TRUE(refuses(two_sums(), {.state = {{"h*", "h*_out"}}}, "matches no input"));
  EXPECT_TRUE(refuses(two_sums(), {.state = {{"cache*", "wav_out"}}}, "one * on each side"));
  EXPECT_EQ(load(two_sums({"x", "h*", "h2"}, {"y", "g*", "g2"}), {.state = {{"h*", "g*"}}}).state(),
            (Pairs{{"h*", "g*"}}));

  std::string log;
  set_log_sink([&](LogLevel, std::string_view text) { log += text; }, LogLevel::warning);
  const Pairs pairs = load(two_sums(), {.state = {pattern, {"cache_in_1", "cache_out_0"}}}).state();
  set_log_sink({});
  EXPECT_EQ(pairs, (Pairs{{"cache_in_0", "cache_out_0"}, {"cache_in_1", "cache_out_0"}}));
  EXPECT_NE(log.find("cache_out_0 is used twice"), std::string::npos) << log;
}

TEST_F(OnnxPorts, ListsAllMissingInputs) {
  for (const char* text : {"wav_in is missing", "cache_in_0", "cache_in_1", "--state", "--bind"})
    EXPECT_TRUE(throws([&] { load(two_sums()).run({}); }, text));
}

TEST_F(OnnxPorts, ChecksTimeAxes) {
  EXPECT_TRUE(refuses(echo({-1, 2}), {.time_axes = {{"x", 0}}}, "needs carry_state"));
  EXPECT_TRUE(refuses(echo({-1, 2}), {.auto_state = true, .time_axes = {{"z", 0}}}, "named z"));
  EXPECT_TRUE(refuses(echo({-1, 2}), {.auto_state = true, .time_axes = {{"x", -3}}}, "no axis -3"));
  const auto fingerprint = [](int axis) {
    return Model::load(onnx_case("script-gru-stacked-batch-first"),
                       {.carry_state = true, .time_axes = {{"x", axis}}})
        .fingerprint();
  };
  EXPECT_EQ(fingerprint(1), fingerprint(-2));
}

TEST_F(OnnxPorts, PutsContextBeforeChunksOfAnyLength) {
  for (const int64_t opset : {9, 18}) {
    const Graph graph =
        Graph::load(put("echo.onnx", echo({-1, -1}).model(opset)), {.context = {{"x", 2}}});
    const std::string state = "state/context/x";
    EXPECT_EQ(graph.state(), (Pairs{{state, state}}));
    Arrays out = graph.run({{"x", floats({1, 2}, {2, 1})}});
    EXPECT_TRUE(same(out["y"], floats({0, 0, 1, 0, 0, 2}, {2, 3})));
    out = graph.run({{"x", floats({3, 4}, {2, 1})}, {state, out[state]}});
    EXPECT_TRUE(same(out["y"], floats({0, 1, 3, 0, 2, 4}, {2, 3})));
  }
  EXPECT_EQ(load(echo({1, 5}), {.context = {{"x", 2}}}).inputs()[0].spec, TensorSpec({1, 3}));
  EXPECT_NE(model_of(echo({1, 5}), {.context = {{"x", 2}}}).fingerprint(),
            model_of(echo({1, 5}), {.context = {{"x", 3}}}).fingerprint());
}

TEST_F(OnnxPorts, LeavesContextOutOfASubgraphThatShadowsTheInput) {
  GraphWriter body;
  body.input("i", {}, DType::int64).input("on", {}, DType::boolean).input("x", {2});
  body.node("Add", {"x", "x"}, {"doubled"}).output("on", {}, DType::boolean).output("doubled", {2});
  GraphWriter graph;
  graph.input("x", {2}).constant("three", full({}, 3, DType::int64)).output("y", {2});
  graph.node("Loop", {"three", "", "x"}, {"y"}, {{"body", &body}});
  EXPECT_TRUE(
      same(load(graph, {.context = {{"x", 1}}}).run({{"x", floats({1})}})["y"], floats({0, 8})));
}

TEST_F(OnnxPorts, GivesContextToASubgraphThatReadsTheInput) {
  GraphWriter body;
  body.input("i", {}, DType::int64).input("on", {}, DType::boolean).input("sum", {2});
  body.node("Add", {"sum", "x"}, {"more"}).output("on", {}, DType::boolean).output("more", {2});
  GraphWriter graph;
  graph.input("x", {2}).constant("three", full({}, 3, DType::int64)).output("y", {2});
  graph.constant("start", floats({10, 20}));
  graph.node("Loop", {"three", "", "start"}, {"y"}, {{"body", &body}});
  EXPECT_TRUE(
      same(load(graph, {.context = {{"x", 1}}}).run({{"x", floats({1})}})["y"], floats({10, 23})));
}

TEST_F(OnnxPorts, RefusesContextThatCannotBeKept) {
  EXPECT_TRUE(refuses(echo({5}), {.context = {{"x", 5}}}, "no room"));
  EXPECT_TRUE(refuses(echo({5}), {.context = {{"x", 0}}}, "positive"));
  EXPECT_TRUE(refuses(echo({5}), {.context = {{"z", 1}}}, "no input named z"));
  EXPECT_TRUE(refuses(echo({}), {.context = {{"x", 1}}}, "no last axis"));
  EXPECT_TRUE(refuses(echo({5}), {.state = {{"x", "y"}}, .context = {{"x", 1}}}, "is state"));
}

TEST_F(OnnxPorts, GivesOpenStateOneShape) {
  GraphWriter graph;
  graph.input("x", {-1}).input("s", {-1}).output("y", {-1}).node("Add", {"x", "s"}, {"y"});
  LoadOptions options{.state = {{"s", "y"}}};
  const Model plain = model_of(graph, options);
  EXPECT_EQ(plain.cell().spec().state["s"].leaf(), per_row({1}));
  options.state_shapes = {{"s", {3}}};
  EXPECT_TRUE(same(load(graph, options).run({{"x", floats({1})}})["y"], floats({1, 1, 1})));
  const Model model = model_of(graph, options);
  EXPECT_NE(model.fingerprint(), plain.fingerprint());
  Batcher batcher{Streams(model)};
  auto answer = batcher.submit({1, dict({{"x", floats({1, 2, 3, 1, 1, 1}, {2, 3})}}), true});
  EXPECT_TRUE(same(answer.get()["y"], floats({1, 2, 3, 2, 3, 4}, {2, 3})));

  for (const Shape& shape : {Shape{3, 1}, Shape{-1}}) {
    options.state_shapes = {{"s", shape}};
    EXPECT_TRUE(refuses(graph, options, "expected sizes that fit"));
  }
  options.state_shapes = {{"x", {3}}};
  EXPECT_TRUE(refuses(graph, options, "no state input"));
}

TEST_F(OnnxPorts, TakesADefaultOrWhatIsGiven) {
  const Graph graph = load(with_defaults());
  EXPECT_EQ(graph.inputs().size(), 1);
  EXPECT_EQ(graph.optional_inputs().size(), 2);
  const Tensor x = floats({1, 2}, {1, 2});
  for (int round = 0; round < 2; ++round) {
    EXPECT_TRUE(same(graph.run({{"x", x}})["y"], floats({12, 24}, {1, 2})));
    EXPECT_TRUE(same(graph.run({{"x", x}, {"sum", x}})["y"], x * 3));
    EXPECT_TRUE(same(graph.run({{"x", x}, {"sum", x}, {"gain", full({}, 4)}})["y"], x * 5));
  }
  EXPECT_TRUE(throws([&] { graph.run({{"x", x}, {"gain", x}}); }, "input gain: expected"));
}

TEST_F(OnnxPorts, BindsAWholeNumberToAnIntegerAndNamesWhatDoesNotFit) {
  GraphWriter graph;
  graph.input("n", {}, DType::int32).output("y", {}, DType::int32).node("Neg", {"n"}, {"y"});
  const auto bound = [&](const Tensor& n) { return load(graph, {.bound_inputs = {{"n", n}}}); };
  EXPECT_EQ(bound(full({}, 16000)).run({})["y"].item<int32_t>(), -16000);
  EXPECT_TRUE(throws([&] { bound(full({}, 0.5)); }, "n: expected whole numbers for int32",
                     ErrorCode::type_mismatch));
  EXPECT_TRUE(throws([&] { bound(full({}, 1e10)); }, "n: expected values that int32 can hold",
                     ErrorCode::type_mismatch));
  EXPECT_TRUE(throws([&] { bound(arange(2)); }, "n: expected int32[], got"));
}

TEST_F(OnnxPorts, ListsTheFilesOfExternalData) {
  const std::string file = onnx_case("dynamo-tagger-external-data").string();
  EXPECT_EQ(Graph::load(file).metadata().external_files, std::vector{file + ".data"});
  EXPECT_TRUE(load(echo({1})).metadata().external_files.empty());
}

TEST_F(OnnxPorts, GradientsUseRoundedWeightsOnlyWithoutTheOriginals) {
  const Tensor weight =
      cast(equal(expand_dims(arange(128), 1), arange(128)), DType::float32) * 1.0001F;
  GraphWriter graph;
  graph.input("x", {1, 128})
      .constant("w", weight)
      .node("MatMul", {"x", "w"}, {"y"})
      .output("y", {1, 128});
  for (const bool keeps : {true, false}) {
    const Graph loaded = load(graph, {.precision = Precision::float16, .keep_originals = keeps});
    const auto total = [&](const Tensors& x) {
      return reduce_sum(loaded.run({{"x", x.leaf()}})["y"]);
    };
    const auto [value, gradient] = value_and_grad(total, full({1, 128}, 1));
    EXPECT_TRUE(same(gradient, full({1, 128}, keeps ? 1.0001F : 1)));  // as it is in float16
  }
}

TEST_F(OnnxPorts, Int8TakesTheLayersThatGainFromItAndKeepTheirAccuracy) {
  Random random(1);
  const Tensor even = random.normal({200, 200});
  GraphWriter graph;
  graph.input("x", {1, 200}).input("image", {1, 192, 5});
  graph.constant("even", even).constant("small", slice(even, 1, 0, 50));
  graph.constant("uneven",
                 even * where(equal(expand_dims(arange(200), 1), 7), full({}, 100.0F), 1));
  graph.constant("taps", random.normal({180, 192, 3})).node("Conv", {"image", "taps"}, {"y_taps"});
  for (const std::string name : {"even", "small", "uneven"})
    graph.node("MatMul", {"x", name}, {"y_" + name}).output("y_" + name, {1, kUnknown});
  graph.output("y_taps", {1, 180, 3});
  const Arrays in{{"x", random.normal({1, 200})}, {"image", random.normal({1, 192, 5})}};
  const Arrays exact = load(graph).run(in);
  for (const auto& [name, y] : load(graph, {.precision = Precision::int8}).run(in)) {
    EXPECT_EQ(bool(same(y, exact.at(name))), name == "y_small" || name == "y_uneven") << name;
    EXPECT_TRUE(near(y / 100, exact.at(name) / 100, 0.01)) << name;
  }
}

TEST_F(OnnxPorts, BindsADefaultOrStartsStateFromIt) {
  const Graph graph =
      load(with_defaults(), {.state = {{"sum", "y"}}, .bound_inputs = {{"gain", full({}, 1)}}});
  EXPECT_TRUE(graph.optional_inputs().empty());
  EXPECT_TRUE(same(graph.run({{"x", floats({1, 2, 3, 4}, {2, 2})}})["y"],
                   floats({11, 22, 13, 24}, {2, 2})));
}

TEST_F(OnnxPorts, AreNoneOfAFileOfWeights) {
  const auto file = put_arrays("w.npz", state_dict(4, 2, 2));
  for (const LoadOptions& options :
       {LoadOptions{.auto_state = true}, LoadOptions{.time_axes = {{"x", 0}}},
        LoadOptions{.context = {{"x", 1}}}, LoadOptions{.state_shapes = {{"x", {1}}}}})
    EXPECT_TRUE(throws([&] { Model::load(file, options); }, "for ONNX"));
}

}  // namespace
}  // namespace nestrnn::test
