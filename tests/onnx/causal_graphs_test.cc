// However a causal graph's input is cut, its chunks give the result of the whole.
#include <algorithm>
#include <array>

#include "support/causal_graph.h"
#include "support/cells.h"

namespace nestrnn::test {
namespace {

constexpr int64_t kStreams = 3;
constexpr std::array<StreamId, kStreams> kIds{5, 1, 9};

// What one stream was given, and gave, in each call.
struct Calls {
  std::vector<Tensor> x;
  std::map<std::string, std::vector<Tensor>> outputs;
  int64_t steps = 0;
};

class RandomCuts {
 public:
  RandomCuts(const CausalGraph& graph, const Model& model, Dice& dice)
      : graph_(graph), model_(model), dice_(dice), streams_(model, {.capacity = kStreams}) {}

  std::array<Calls, kStreams> run() {
    for (const StreamId id : kIds) streams_.open(id);
    feed(false);
    const std::string bytes = to_safetensors(streams_.export_state());
    streams_ = Streams(model_, {.capacity = kStreams});
    streams_.import_state(from_safetensors(bytes));
    const auto is_short = [&](const Calls& calls) { return calls.steps < graph_.fewest_steps; };
    while (std::ranges::any_of(calls_, is_short) || dice_.chance(0.5)) feed(false);
    feed(true);
    EXPECT_EQ(streams_.size(), 0);
    return calls_;
  }

 private:
  void feed(bool ends) {
    const Timing& timing = model_.timing();
    const int64_t steps = timing.chunk_multiple * dice_.one_of({1, 1, 2, 5});
    const int64_t most = dice_.between(1, 3);
    Shape shape = graph_.input;
    shape[graph_.input_axis] = steps;
    const Tensor x = dice_.tensor(shape.with_axis(0, kStreams).with_axis(0, most));
    std::vector<int64_t> counts(kStreams);
    for (int64_t& count : counts) count = dice_.between(0, most);
    const Tensor lengths = Tensor::of<int64_t>(counts, {kStreams});
    const Tensors inputs = dict({{"x", x}});
    const Tensors outputs =
        ends ? streams_.finish(kIds, inputs, lengths) : streams_.step(kIds, inputs, lengths);

    const int64_t flush = ends ? (timing.delay + steps - 1) / steps : 0;
    for (int64_t row = 0; row < kStreams; ++row) {
      const auto append = [&](std::vector<Tensor>& to, const Tensor& all, int64_t count) {
        for (const Tensor& call : unstack(slice(unstack(all, 1)[row], 0, 0, count)))
          to.push_back(call);
      };
      append(calls_[row].x, x, counts[row]);
      calls_[row].steps += counts[row] * steps;
      for (const std::string& name : model_.output_names()) {
        EXPECT_EQ(outputs[name].leaf().shape(0), most + flush);
        append(calls_[row].outputs[name], outputs[name], counts[row] + flush);
      }
    }
  }

  const CausalGraph& graph_;
  const Model& model_;
  Dice& dice_;
  Streams streams_;
  std::array<Calls, kStreams> calls_;
};

void expect_the_whole(const CausalGraph& graph, const Calls& calls, const OutputTiming& timing,
                      const Arrays& whole) {
  const double tolerance = graph.is_exact ? 0 : 1e-5;
  const std::vector<Tensor>& y = calls.outputs.at("y");
  const Tensor joined = concat(y, timing.axis);
  int64_t count = timing.extra;
  for (size_t call = 0; call < calls.x.size(); ++call) count += y[call].shape(timing.axis);
  const int64_t rest = joined.shape(timing.axis) - timing.delay - count;
  ASSERT_GE(rest, 0);
  const std::vector<Tensor> parts = split(joined, {timing.delay, count, rest}, timing.axis);
  ASSERT_TRUE(near(parts[1], whole.at("y"), tolerance));
  ASSERT_TRUE(same(tuple(parts[0], parts[2]), tuple(zeros_like(parts[0]), zeros_like(parts[2]))));
  if (!whole.contains("last")) return;
  ASSERT_TRUE(near(calls.outputs.at("last").back(), whole.at("last"), tolerance));
}

class CausalGraphs : public GraphTest {
 protected:
  void check(const CausalGraph& graph, Dice& dice) const {
    const std::filesystem::path file = put("model.onnx", graph.writer.model());
    LoadOptions options{.carry_state = true};
    if (!graph.shows_time) options.time_axes["x"] = graph.input_axis;
    const Model model = Model::load(file, options);
    const Timing& timing = model.timing();
    ASSERT_EQ(timing.inputs.at("x"), graph.input_axis);
    ASSERT_EQ(timing.outputs.at("y").axis, graph.output_axis);
    ASSERT_FALSE(timing.outputs.contains("last"));
    const Graph whole = Graph::load(file);
    for (const Calls& calls : RandomCuts(graph, model, dice).run()) {
      ASSERT_NO_FATAL_FAILURE(
          expect_the_whole(graph, calls, timing.outputs.at("y"),
                           whole.run({{"x", concat(calls.x, graph.input_axis)}})));
    }
  }
};

TEST_F(CausalGraphs, GiveInChunksWhatTheyGiveWhole) {
  for (uint64_t seed = 0; seed < 300; ++seed) {
    Dice dice(seed);
    const CausalGraph graph = random_causal_graph(dice);
    SCOPED_TRACE("seed " + std::to_string(seed) + ", " + graph.layers);
    EXPECT_NO_THROW(check(graph, dice));
  }
}

using Ints = std::vector<int64_t>;
using Attributes = std::map<std::string, GraphWriter::Attribute>;

// One node on x [1, 4, steps], or on its moving sum, which comes two steps late. The constants
// follow as inputs. With `steps_first`, it sees [1, steps, 4].
struct OneNode {
  std::string op;
  Attributes attributes{};
  std::vector<Tensor> constants{};
  int output_axis = 2;
  bool steps_first = false;
  size_t copies = 1;  // of x, as its first inputs

  CausalGraph graph(bool is_delayed) const {
    GraphWriter writer;
    writer.input("x", {1, 4, -1}).constant("taps", full({4, 1, 5}, 0.2));
    std::string x = "x";
    if (is_delayed)
      writer.node("Conv", {"x", "taps"}, {x = "late"}, {{"pads", Ints{2, 2}}, {"group", 4}});
    if (steps_first) {
      writer.node("Transpose", {x}, {"turned"}, {{"perm", Ints{0, 2, 1}}});
      x = "turned";
    }
    GraphWriter::Names inputs(copies, x);
    for (const Tensor& constant : constants) {
      inputs.push_back(constant.defined() ? "c" + std::to_string(inputs.size()) : "");
      if (constant.defined()) writer.constant(inputs.back(), constant);
    }
    writer.node(op, inputs, {"y"}, attributes).output("y", {-1, -1, -1});
    return {writer, op, {1, 4, 1}, 2, output_axis, 48};
  }
};

TEST_F(CausalGraphs, OfOneOperatorGiveInChunksWhatTheyGiveWhole) {
  Weights draw;
  std::vector<OneNode> nodes{
      {"LpPool", {{"kernel_shape", Ints{3}}, {"pads", Ints{2, 0}}}},
      {"AveragePool", {{"kernel_shape", Ints{4}}, {"strides", Ints{4}}}},
      {"AveragePool", {{"kernel_shape", Ints{37}}, {"pads", Ints{36, 0}}}},
      {"AveragePool", {{"kernel_shape", Ints{4}}, {"auto_pad", "SAME_UPPER"}}},
      {"Resize", {}, {Tensor(), Tensor::of({1.F, 1.F, 3.F})}},
      {"Resize", {{"mode", "linear"}}, {Tensor(), Tensor::of({1.F, 1.5F, 1.F})}},
      {"CumProd", {}, {full({}, 2, DType::int64)}},
      {"CumProd", {{"exclusive", 1}}, {full({}, -1, DType::int64)}},
      {"LogCumSumExp", {{"axis", 2}}},
      {"LogCumSumExp", {{"axis", 1}}},
      {"CausalConvWithState",
       {{"dilation", 2}, {"activation", "silu"}},
       {draw({4, 1, 3}), draw({4})}},
      {"LinearAttention",
       {{"q_num_heads", 2}, {"kv_num_heads", 2}, {"update_rule", "linear"}},
       {},
       1,
       true,
       3},
      {"LpNormalization", {{"axis", 1}}},
      {"RMSNormalization", {}, {draw({4})}, 1, true},
      {"LRN", {{"size", 3}}},
      {"Hardmax", {{"axis", 1}}},
      {"GatherND", {}, {Tensor::of<int64_t>({0, 0}, {2, 1})}},
      {"Dropout"},
      {"Sin"},
      {"Mish"},
  };
  for (const int64_t counts_padding : {0, 1}) {
    for (const Ints& pads : {Ints{2, 0}, Ints{1, 1}, Ints{0, 2}}) {
      for (const int64_t stride : {1, 2}) {
        nodes.push_back({"AveragePool",
                         {{"kernel_shape", Ints{3}},
                          {"pads", pads},
                          {"strides", Ints{stride}},
                          {"count_include_pad", counts_padding},
                          {"ceil_mode", 1}}});
      }
    }
  }
  for (uint64_t seed = 0; const OneNode& node : nodes) {
    for (const bool is_delayed : {false, true}) {
      Dice dice(++seed);
      SCOPED_TRACE("seed " + std::to_string(seed) + ", " + node.op);
      EXPECT_NO_THROW(check(node.graph(is_delayed), dice));
    }
  }
}

TEST_F(CausalGraphs, OfAnStftGiveInChunksWhatTheyGiveWhole) {
  Weights draw;
  uint64_t seed = 0;
  for (const auto& [length, hop] : {std::pair{8, 8}, {12, 4}, {10, 4}, {3, 5}}) {
    for (const int64_t padding : {0, length / 2}) {
      GraphWriter writer;
      writer.input("x", {1, -1, 1})
          .constant("pads", Tensor::of<int64_t>({0, padding, 0, 0, padding, 0}));
      writer.constant("hop", full({}, hop, DType::int64)).constant("window", draw({length}));
      writer.node("Pad", {"x", "pads"}, {"padded"})
          .node("STFT", {"padded", "hop", "window"}, {"y"});
      writer.output("y", {1, -1, -1, 2});
      Dice dice(++seed);
      SCOPED_TRACE("seed " + std::to_string(seed));
      EXPECT_NO_THROW(check({writer, "STFT", {1, 1, 1}, 1, 1, 48}, dice));
    }
  }
}

TEST_F(CausalGraphs, OfOneOperatorThatNeedsTheFutureAreRefusedByName) {
  const Tensor four = full({4}, 1);
  for (const OneNode& node : std::vector<OneNode>{
           {"GlobalAveragePool"},
           {"GlobalLpPool"},
           {"InstanceNormalization", {}, {four, four}},
           {"GroupNormalization", {{"num_groups", 2}}, {four, four}},
           {"RMSNormalization", {}, {full({1}, 1)}},
           {"ReduceLogSumExp", {}, {Tensor::of<int64_t>({2})}},
           {"Resize", {{"mode", "linear"}}, {Tensor(), Tensor::of({1.F, 1.F, 2.F})}},
           {"Resize", {}, {Tensor(), Tensor::of({1.F, 1.F, 1.5F})}},
           {"Trilu"},
           {"CumProd", {{"reverse", 1}}, {full({}, 2, DType::int64)}},
           {"Attention",
            {{"q_num_heads", 1}, {"kv_num_heads", 1}, {"is_causal", 1}},
            {},
            1,
            true,
            3},
       }) {
    EXPECT_TRUE(throws(
        [&] { load(node.graph(false).writer, {.carry_state = true, .time_axes = {{"x", 2}}}); },
        "can't carry its state: " + node.op + " node", ErrorCode::unsupported));
  }
}

}  // namespace
}  // namespace nestrnn::test
