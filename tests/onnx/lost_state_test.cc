// State that can't be carried is refused, and state that isn't is warned of.
#include "serve/c_handles.h"
#include "serve/streaming.h"
#include "support/timed_graphs.h"

namespace nestrnn::test {
namespace {

using Ints = std::vector<int64_t>;

class LostState : public GraphTest {
 protected:
  // It ends in h [steps, 1, 3].
  static GraphWriter encoder() {
    GraphWriter graph;
    graph.input("x", {-1, 1, 3});
    for (const auto& [name, value] : {std::pair("zero", 0), {"one", 1}, {"back", -1}})
      graph.constant(name, full({1}, value, DType::int64));
    return add_rnn(graph, "x", "rnn").node("Squeeze", {"rnn", "one"}, {"h"});
  }

  Verdict refuses(GraphWriter& graph, const std::string& node) const {
    graph.output("y", {-1, -1, -1});
    return throws([&] { load(graph, {.carry_state = true}); }, node, ErrorCode::unsupported);
  }

  static std::vector<std::string> warnings_of(const Model& model, const Tensor& x) {
    std::vector<std::string> warnings;
    set_log_sink([&](LogLevel, std::string_view text) { warnings.emplace_back(text); },
                 LogLevel::warning);
    Streams streams(model);
    streams.open(1);
    for (int i = 0; i < 2; ++i) streams.step(Ids{1}, dict({{"x", x}}));
    set_log_sink({});
    return warnings;
  }
};

TEST_F(LostState, RefusesARecurrenceThatReadsBackwards) {
  for (const char* direction : {"bidirectional", "reverse"}) {
    GraphWriter graph = encoder();
    add_rnn(graph, "h", "late", "", direction).node("Identity", {"late/h"}, {"y"});
    EXPECT_TRUE(refuses(graph, "RNN node 'late/h'")) << direction;
  }
  GraphWriter flips = encoder();
  flips.constant("start", full({1}, std::numeric_limits<int64_t>::min(), DType::int64));
  EXPECT_TRUE(refuses(flips.node("Slice", {"h", "back", "start", "zero", "back"}, {"y"}),
                      "Slice node 'y'"));
}

TEST_F(LostState, RefusesWhatMixesAllSteps) {
  EXPECT_TRUE(refuses(
      encoder().node("ReduceMean", {"h", "zero"}, {"mean"}).node("Sub", {"h", "mean"}, {"y"}),
      "ReduceMean node 'mean'"));
  EXPECT_TRUE(refuses(encoder().node("Softmax", {"h"}, {"y"}, {{"axis", 0}}), "Softmax node 'y'"));
  GraphWriter attends = encoder();
  attends.node("Transpose", {"h"}, {"query"}, {{"perm", Ints{1, 0, 2}}})
      .node("Transpose", {"h"}, {"key"}, {{"perm", Ints{1, 2, 0}}})
      .node("MatMul", {"query", "key"}, {"scores"})
      .node("MatMul", {"scores", "query"}, {"y"});
  EXPECT_TRUE(refuses(attends, "MatMul node 'scores'"));
}

TEST_F(LostState, RefusesADivisionByTheLength) {
  GraphWriter graph = encoder();
  graph.node("Shape", {"h"}, {"shape"})
      .node("Gather", {"shape", "zero"}, {"steps"})
      .node("Cast", {"steps"}, {"length"}, {{"to", 1}})
      .node("Div", {"h", "length"}, {"y"});
  EXPECT_TRUE(refuses(graph, "Div node 'y'"));
}

// The zeros would hide the reduction from a trial with sample values.
TEST_F(LostState, JudgesByStructureAndNotByValues) {
  GraphWriter graph = encoder();
  graph.constant("nothing", zeros({})).node("Mul", {"h", "nothing"}, {"silent"});
  EXPECT_TRUE(refuses(graph.node("ReduceMax", {"silent", "zero"}, {"y"}), "ReduceMax node 'y'"));
}

TEST_F(LostState, RefusesAChunkThatIsNoMultipleOfTheStride) {
  GraphWriter graph;
  graph.input("x", {1, 1, -1}).constant("ones", full({1, 1, 3}, 1)).output("y", {1, 1, -1});
  graph.node("Conv", {"x", "ones"}, {"y"}, {{"strides", Ints{3}}});
  Streams streams(Model::load(put("m.onnx", graph.model()), {.carry_state = true}));
  EXPECT_EQ(streams.model().timing().chunk_multiple, 3);
  streams.open(1);
  const auto step = [&](int64_t steps) {
    return streams.step(Ids{1}, dict({{"x", counting({1, 1, 1, 1, steps})}}));
  };
  // A shape that recurs is compiled, which must not lose the check.
  for (int i = 0; i < 3; ++i) EXPECT_TRUE(throws([&] { step(4); }, "multiple of 3"));
  EXPECT_TRUE(same(step(6)["y"], floats({3, 12}, {1, 1, 1, 1, 2})));
}

// Time is followed for a million steps, which are this layer's rows: 12 MB of first state.
TEST_F(LostState, FollowsARecurrenceAlongAnotherAxisInLittleMemory) {
  GraphWriter graph;
  graph.input("x", {4, -1, 3});
  add_rnn(graph, "x", "y").output("y", {4, 1, -1, 3});
  const Graph loaded =
      load(graph, {.carry_state = true, .limits = {.max_bytes = 1 << 16}, .time_axes = {{"x", 1}}});
  EXPECT_EQ(loaded.timing().outputs.at("y").axis, 2);
}

TEST_F(LostState, AsksWhichAxisIsTimeWhereTwoCouldBe) {
  GraphWriter graph;
  graph.input("x", {1, 1, -1, -1}).constant("ones", full({1, 1, 3, 3}, 1));
  graph.node("Conv", {"x", "ones"}, {"y"}, {{"pads", Ints{2, 1, 0, 1}}})
      .output("y", {1, 1, -1, -1});
  EXPECT_TRUE(
      throws([&] { load(graph, {.carry_state = true}); }, "--time-axis", ErrorCode::unsupported));
  EXPECT_EQ(load(graph, {.carry_state = true, .time_axes = {{"x", 2}}}).timing().delay, 0);
  EXPECT_EQ(load(graph, {.carry_state = true, .time_axes = {{"x", 3}}}).timing().delay, 1);
}

TEST_F(LostState, IsWarnedOfOnceWithEachNodeAndTheOption) {
  GraphWriter graph = encoder();
  const auto file = put("m.onnx", add_rnn(graph, "h", "y").output("y", {-1, 1, 1, 3}).model());
  const Tensor x = zeros({1, 1, 2, 1, 3});
  const Model model = Model::load(file);
  EXPECT_EQ(model.uncarried().size(), 2);
  const std::vector<std::string> warnings = warnings_of(model, x);
  ASSERT_EQ(warnings.size(), 1);
  for (const char* text : {"RNN node 'rnn/h'", "RNN node 'y/h'", "--carry-state"})
    EXPECT_NE(warnings[0].find(text), std::string::npos) << warnings[0];
  EXPECT_TRUE(warnings_of(Model::load(file, {.carry_state = true}), x).empty());

  CModel in_c;
  ASSERT_TRUE(ok(nestrnn_model_load(file.c_str(), nullptr, &in_c.get)));
  const char* sentence = nullptr;
  ASSERT_TRUE(ok(nestrnn_model_uncarried(in_c.get, 1, &sentence)));
  EXPECT_STREQ(sentence, model.uncarried()[1].c_str());
  ASSERT_TRUE(ok(nestrnn_model_uncarried(in_c.get, 2, &sentence)));
  EXPECT_EQ(sentence, nullptr);
}

TEST_F(LostState, IncludesAWindowBeforeARecurrenceThatHasItsPair) {
  const auto file_with = [&](const Ints& pads) {
    GraphWriter graph;
    graph.input("x", {1, 3, -1}).input("h", {1, 1, 3}).constant("taps", full({3, 3, 3}, 0.2));
    graph.node("Conv", {"x", "taps"}, {"mixed"}, {{"pads", pads}})
        .node("Transpose", {"mixed"}, {"steps"}, {{"perm", Ints{2, 0, 1}}});
    add_rnn(graph, "steps", "y", "h").output("y", {-1, 1, 1, 3}).output("y/h", {1, 1, 3});
    return put("m.onnx", graph.model());
  };
  const auto causal = file_with({2, 0});
  const Model named = Model::load(causal, {.state = {{"h", "y/h"}}});
  ASSERT_EQ(named.uncarried().size(), 1);
  EXPECT_TRUE(named.uncarried()[0].starts_with("Conv node 'mixed' starts afresh"));

  const Tensor x = Random(1).normal({1, 3, 8});
  const Tensor whole = Graph::load(causal).run({{"x", x}, {"h", zeros({1, 1, 3})}}).at("y");
  const Tensor chunks = expand_dims(stack(split(x, {4, 4}, 2)), 1);
  const Model found = Model::load(causal, {.auto_state = true});
  const Tensor y = dynamic_rnn(found.cell(), dict({{"x", chunks}})).outputs["y"];
  EXPECT_TRUE(near(reshape(y, whole.shape()), whole));

  const Model centred = Model::load(file_with({1, 1}), {.auto_state = true});
  EXPECT_EQ(centred.uncarried().size(), 1);
  EXPECT_EQ(centred.timing().delay, 0);
}

TEST_F(LostState, IsNotWarnedOfInTheBranchForACallerWithoutState) {
  const auto uncarried_if = [&](const std::string& condition) {
    GraphWriter goes_on;
    add_rnn(goes_on, "x", "on", "h").output("on/h", {1, 1, 3});
    GraphWriter starts;
    add_rnn(starts, "x", "anew").output("anew/h", {1, 1, 3});
    GraphWriter graph;
    graph.input("x", {-1, 1, 3}).input("h", {1, 1, 3}).input("flag", {}, DType::boolean);
    graph.node("Size", {"h"}, {"size"})
        .node("Cast", {"size"}, {"has_state"}, {{"to", 9}})
        .node("If", {condition}, {"next"}, {{"then_branch", &goes_on}, {"else_branch", &starts}});
    return Model::load(put("m.onnx", graph.output("next", {1, 1, 3}).model()),
                       {.state = {{"h", "next"}}})
        .uncarried()
        .size();
  };
  EXPECT_EQ(uncarried_if("has_state"), 0);
  EXPECT_EQ(uncarried_if("flag"), 1);
}

TEST_F(LostState, IsNotWarnedOfForARecurrenceAlongAnotherAxis) {
  GraphWriter graph;
  graph.input("x", {-1, 4, 3}).input("h", {1, 4, 3});
  add_rnn(graph, "x", "time", "h").constant("one", full({1}, 1, DType::int64));
  graph.node("Squeeze", {"time", "one"}, {"frames"})
      .node("Transpose", {"frames"}, {"bands"}, {{"perm", Ints{1, 0, 2}}});
  add_rnn(graph, "bands", "y", "", "bidirectional");
  graph.output("y", {4, 2, -1, 3}).output("time/h", {1, 4, 3});
  const Model model = Model::load(put("m.onnx", graph.model()), {.state = {{"h", "time/h"}}});
  EXPECT_TRUE(warnings_of(model, zeros({1, 1, 2, 4, 3})).empty());
}

}  // namespace
}  // namespace nestrnn::test
