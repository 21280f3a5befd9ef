#include "io/src/onnx/fuse_recurrences.h"

#include <set>

#include "graph/internal/plan.h"
#include "io/src/onnx/loaded_graph.h"
#include "support/graphs.h"

namespace nestrnn::test {
namespace {

namespace onnx = internal::onnx;
using Ints = std::vector<int64_t>;
using Names = GraphWriter::Names;

constexpr int64_t kSteps = 5;
constexpr int64_t kBatch = 3;
constexpr int64_t kUnits = 4;  // and as many inputs, so that a mix-up still fits

// The ways in which a graph departs from the usual export.
using Twists = std::set<std::string>;

int64_t count(const onnx::ModelProto& model, const std::set<std::string>& ops) {
  return std::ranges::count_if(model.graph.nodes,
                               [&](const onnx::NodeProto& node) { return ops.contains(node.op); });
}

Tensors run(const onnx::ModelProto& model, const Arrays& inputs) {
  onnx::Values values;
  for (const onnx::ValueProto& input : model.graph.inputs)
    values.emplace_back(onnx::Value{inputs.at(input.name)});
  onnx::Frame frame;
  onnx::evaluate_model(onnx::translate(model, {}, {}), frame, values);
  Arrays outputs;
  for (size_t i = 0; i < values.size(); ++i)
    outputs[model.graph.outputs[i].name] = values[i].tensor;
  return as_nest(outputs);
}

// The fused model, once it has been compared with the file's own.
onnx::ModelProto fused(const std::filesystem::path& file, const Arrays& inputs) {
  onnx::ModelProto model = onnx::read_model(internal::FileOrBytes(file), {});
  const Tensors expected = run(model, inputs);
  onnx::fuse_recurrences(model, {});
  EXPECT_TRUE(near(run(model, inputs), expected, 1e-5));
  return model;
}

int64_t recurrent_nodes(const onnx::ModelProto& model) {
  return count(model, {"LSTM", "GRU", "RNN"});
}

// Writes steps into `graph`, with the weights that `add_weights` gives the outermost graph.
struct StepWriter {
  GraphWriter& graph;
  Twists twists;
  int names = 0;

  bool has(const std::string& twist) const { return twists.contains(twist); }

  std::string op(const std::string& type, const Names& inputs,
                 const std::map<std::string, GraphWriter::Attribute>& attributes = {}) {
    const std::string name = "v" + std::to_string(names++);
    graph.node(type, inputs, {name}, attributes);
    return name;
  }

  std::string sum(const std::string& gate, const std::string& x, const std::string& h) {
    if (has("folded") && h == "zeros") return op("Gemm", {x, "w" + gate, "b" + gate});
    const std::string past = has("gemm alpha") ? op("Gemm", {h, "r" + gate}, {{"alpha", 0.5F}})
                                               : op("MatMul", {h, "r" + gate});
    return op("Add", {past, op("Gemm", {x, "w" + gate, "b" + gate})});
  }

  std::string gate(const std::string& argument) {
    if (!has("relu6")) return op("Sigmoid", {argument});
    const std::string shifted = op("Add", {argument, has("off centre") ? "one" : "three"});
    return op("Div", {op("Clip", {shifted, "zero", "six"}), "six"});
  }

  std::string gru(const std::string& x, const std::string& h) {
    const std::string z = gate(sum("0", x, h));
    const std::string r = gate(sum("1", has("gate ignores x") ? h : x, h));
    const std::string reset = has("reset before") ? op("MatMul", {op("Mul", {h, r}), "r2"})
                                                  : op("Mul", {op("Gemm", {h, "r2", "b3"}), r});
    const std::string n = op("Tanh", {op("Add", {reset, op("Gemm", {x, "w2", "b2"})})});
    const std::string rest =
        op("Sub", {has("three less z") ? "three" : "one", has("two gates") ? r : z});
    return op("Add", {op("Mul", {has("z admits") ? h : n, rest}),
                      op("Mul", {z, has("z admits") ? n : h})});
  }

  // Takes h and c, and gives their next values.
  Names step(const std::string& x, const Names& state) {
    const auto& [h, c] = std::tie(state[0], state[1]);
    if (has("rnn")) return {op("Relu", {sum("0", x, h)}), c};
    if (!has("lstm")) return {gru(x, h), c};
    const std::string admitted = op("Mul", {op("Tanh", {sum("0", x, h)}), gate(sum("1", x, h))});
    const std::string kept = op("Mul", {has("keeps h") ? h : c, gate(sum("2", x, h))});
    const std::string next = op("Add", {admitted, kept});
    const std::string squashed = op("Tanh", {has("squashes old c") ? c : next});
    return {op("Mul", {squashed, gate(sum("3", x, has("gate reads c") ? c : h))}), next};
  }
};

GraphWriter graph_with_weights(const Twists& twists, int64_t steps) {
  GraphWriter graph;
  graph.input("x", {steps, kBatch, kUnits}).input("keep", {steps, kBatch, 1}, DType::boolean);
  const int64_t rows = twists.contains("one first row") ? 1 : kBatch;
  graph.input("h0", {rows, kUnits}).input("c0", {rows, kUnits});
  Random random(1);
  for (const std::string gate : {"0", "1", "2", "3"}) {
    graph.constant("w" + gate, random.normal({kUnits, kUnits}) / 2);
    graph.constant("r" + gate, random.normal({kUnits, kUnits}) / 2);
    graph.constant("b" + gate, random.normal({kUnits}));
  }
  graph.constant("zero", zeros({}))
      .constant("one", full({}, 1.0F))
      .constant("three", full({}, 3.0F));
  graph.constant("six", full({}, 6.0F)).constant("zeros", zeros({kBatch, kUnits}));
  for (int64_t i = 0; i <= kSteps; ++i)
    graph.constant("i" + std::to_string(i), full({}, i, DType::int64));
  graph.constant("front", Tensor::of<int64_t>({0}));
  return graph.output("y", {-1, kBatch, kUnits})
      .output("h", {-1, kUnits})
      .output("c", {-1, kUnits});
}

GraphWriter loop(const Twists& twists) {
  GraphWriter body;
  StepWriter in{body, twists};
  const bool is_scan = in.has("scan");
  if (!is_scan) {
    body.input("i", {}, DType::int64).input("go", {}, DType::boolean);
    body.input("t", {}, DType::int64).output("go on", {}, DType::boolean);
    body.node("Add", {"t", in.has("skips") ? "i0" : "i1"}, {"next t"});
    body.node("Less", {in.op("Add", {"i", "i1"}), in.has("stops early") ? "i3" : "steps"},
              {"go on"});
    body.node("Gather", {"x", in.has("same step") ? "i1" : "t"}, {"xt"});
    body.output("next t", {}, DType::int64);
  }
  const Names state{"ht", "ct"};
  for (const std::string& name : state) body.input(name, {-1, kUnits});
  if (is_scan) body.input("xt", {kBatch, kUnits});
  Names next = in.step("xt", state);
  std::string y = in.has("stacks old h") ? "ht" : next[0];
  if (in.has("mask")) {
    const std::string keep = in.op("Gather", {"keep", "i"});
    const std::string h = next[0];
    next[0] = in.op("Where", {keep, h, "ht"});
    if (in.has("lstm") && !in.has("unmasked c")) next[1] = in.op("Where", {keep, next[1], "ct"});
    if (!in.has("unmasked y")) y = in.op("Where", {keep, h, in.has("zeroed") ? "zero" : "ht"});
  }
  if (in.has("crossed")) std::swap(next[0], next[1]);
  for (const std::string& name : {next[0], next[1], y})
    body.output(in.op("Identity", {name}), {-1, kUnits});

  // Two open axes are not provably of one size.
  GraphWriter graph = graph_with_weights(twists, in.has("mask") ? kSteps : kUnknown);
  if (is_scan) {
    return graph.node("Scan", {"h0", "c0", "x"}, {"h", "c", "y"},
                      {{"body", &body},
                       {"num_scan_inputs", 1},
                       {"scan_input_directions", Ints{in.has("reads backwards") ? 1 : 0}},
                       {"scan_output_directions", Ints{in.has("writes backwards") ? 1 : 0}}});
  }
  graph.node("Shape", {"x"}, {"shape"}).node("Gather", {"shape", "i0"}, {"steps"});
  graph.node("Less", {"i0", "steps"}, {"first go"});
  return graph.node("Loop", {in.has("few trips") ? "i2" : "", "first go", "i0", "h0", "c0"},
                    {"", "h", "c", "y"}, {{"body", &body}});
}

GraphWriter unrolled(const Twists& twists, const Ints& order = {0, 1, 2, 3, 4}) {
  GraphWriter graph = graph_with_weights(twists, kSteps);
  StepWriter out{graph, twists};
  Names state{out.has("folded") ? "zeros" : "h0", "c0"};
  std::map<int64_t, std::string> results;
  for (const int64_t t : order) {
    state = out.step(out.op("Gather", {"x", "i" + std::to_string(t)}), state);
    results[out.has("stacks backwards") ? -t : t] = out.op("Unsqueeze", {state[0], "front"});
    if (out.has("scales h")) state[0] = out.op("Mul", {state[0], "three"});
    if (out.has("alternates") && out.twists.erase("z admits") == 0) out.twists.insert("z admits");
  }
  Names parts;
  for (const auto& result : results) parts.push_back(result.second);
  graph.node("Concat", parts, {"y"}, {{"axis", 0}});
  return graph.node("Identity", {state[0]}, {"h"}).node("Identity", {state[1]}, {"c"});
}

class FuseRecurrences : public GraphTest {
 protected:
  onnx::ModelProto fuse(const GraphWriter& graph, int64_t first_rows = kBatch) const {
    Random random(2);
    // Rows with holes, with a late start, and with no step at all.
    const Tensor keep = floats({1, 0, 0, 0, 0, 0, 1, 1, 0, 1, 1, 0, 0, 1, 0}, {kSteps, kBatch, 1});
    return fused(put("model.onnx", graph.model()), {{"x", random.normal({kSteps, kBatch, kUnits})},
                                                    {"keep", greater(keep, 0)},
                                                    {"h0", random.normal({first_rows, kUnits})},
                                                    {"c0", random.normal({first_rows, kUnits})}});
  }
};

const std::vector<Twists> kCells{{},      {"reset before"}, {"z admits"},     {"relu6"},
                                 {"rnn"}, {"lstm"},         {"lstm", "relu6"}};
const std::vector<Twists> kNearMisses{{"two gates"},           {"three less z"},
                                      {"gate ignores x"},      {"gemm alpha"},
                                      {"relu6", "off centre"}, {"lstm", "squashes old c"},
                                      {"lstm", "keeps h"},     {"lstm", "gate reads c"}};

// A minimal gated unit is a GRU whose two gates share their weights.
TEST_F(FuseRecurrences, FusesExports) {
  for (const auto& [name, nodes] :
       std::map<std::string, int64_t>{{"dynamo-bigru-state", 2},
                                      {"dynamo-lstm-cell-step", 0},
                                      {"dynamo-tagger-external-data", 2},
                                      {"keras-gru-loop", 1},
                                      {"keras3-mask-zero-lstm", 1},
                                      {"node-scan-minimal-gated-unit", 2},
                                      {"script-layernorm-loop", 0}}) {
    SCOPED_TRACE(name);
    const Arrays inputs = read_arrays(onnx_case(name).parent_path() / "input.npz").arrays;
    EXPECT_EQ(recurrent_nodes(fused(onnx_case(name), inputs)), nodes);
  }
}

TEST_F(FuseRecurrences, UsesTheWholeOutputOfABackwardDirection) {
  onnx::ModelProto model =
      onnx::read_model(internal::FileOrBytes(onnx_case("dynamo-bigru-state")), {});
  onnx::fuse_recurrences(model, {});
  EXPECT_EQ(count(model, {"Slice", "MatMul", "Expand"}), 0);
}

TEST_F(FuseRecurrences, FusesEachCellInEachForm) {
  for (Twists twists : kCells) {
    SCOPED_TRACE(::testing::PrintToString(twists));
    for (const Ints& order : {Ints{0, 1, 2, 3, 4}, Ints{4, 3, 2, 1, 0}}) {
      const onnx::ModelProto model = fuse(unrolled(twists, order));
      EXPECT_EQ(recurrent_nodes(model), 1);
      EXPECT_EQ(count(model, {"Slice", "Gather", "Concat", "Gemm"}), 0);
    }
    for (const std::string form : {"loop", "scan"}) {
      twists.insert(form);
      EXPECT_EQ(count(fuse(loop(twists)), {"Loop", "Scan"}), 0) << form;
    }
  }
}

TEST_F(FuseRecurrences, FusesLoopsWithMasksDirectionsAndBroadcastStates) {
  for (const Twists& twists : std::vector<Twists>{{"mask"},
                                                  {"mask", "lstm"},
                                                  {"mask", "lstm", "zeroed"},
                                                  {"scan", "reads backwards", "writes backwards"}})
    EXPECT_EQ(recurrent_nodes(fuse(loop(twists))), 1) << ::testing::PrintToString(twists);
  EXPECT_EQ(recurrent_nodes(fuse(loop({"lstm", "one first row"}), 1)), 1);
}

TEST_F(FuseRecurrences, FusesPartsOfUnrolledSequences) {
  EXPECT_EQ(recurrent_nodes(fuse(unrolled({"lstm"}, {1, 2, 3}))), 1);
  EXPECT_EQ(recurrent_nodes(fuse(unrolled({"lstm"}, {0, 1, 4, 3}))), 2);
  EXPECT_EQ(recurrent_nodes(fuse(unrolled({"stacks backwards"}))), 1);
  EXPECT_EQ(count(fuse(unrolled({"lstm", "folded"})), {"Slice", "Gemm"}), 0);
}

TEST_F(FuseRecurrences, LeavesOtherEquationsAlone) {
  for (const Twists& twists : kNearMisses) {
    SCOPED_TRACE(::testing::PrintToString(twists));
    EXPECT_EQ(recurrent_nodes(fuse(loop(twists))), 0);
    EXPECT_EQ(recurrent_nodes(fuse(unrolled(twists))), 0);
  }
}

TEST_F(FuseRecurrences, LeavesOtherIterationsAlone) {
  for (const Twists& twists : std::vector<Twists>{{"skips"},
                                                  {"stops early"},
                                                  {"few trips"},
                                                  {"same step"},
                                                  {"stacks old h"},
                                                  {"lstm", "crossed"},
                                                  {"mask", "unmasked y"},
                                                  {"mask", "lstm", "unmasked c"},
                                                  {"scan", "reads backwards"}})
    EXPECT_EQ(recurrent_nodes(fuse(loop(twists))), 0) << ::testing::PrintToString(twists);
  EXPECT_EQ(recurrent_nodes(fuse(unrolled({}, {2}))), 0);
  EXPECT_EQ(recurrent_nodes(fuse(unrolled({}, {0, 2, 4}))), 0);
  EXPECT_EQ(recurrent_nodes(fuse(unrolled({"scales h"}))), 0);
  EXPECT_EQ(recurrent_nodes(fuse(unrolled({"alternates"}))), 0);
}

TEST_F(FuseRecurrences, PlansHoldARecurrentKernel) {
  for (const std::string name : {"dynamo-bigru-state", "keras-gru-loop", "keras3-mask-zero-lstm"}) {
    const onnx::LoadedGraph graph(internal::FileOrBytes(onnx_case(name)), {});
    const Arrays inputs = read_arrays(onnx_case(name).parent_path() / "input.npz").arrays;
    std::vector<TensorSpec> specs;
    specs.reserve(graph.inputs.size());
    for (const GraphPort& port : graph.inputs)
      specs.emplace_back(inputs.at(port.name).shape(), inputs.at(port.name).dtype());
    const auto function = [&](internal::Inputs values) {
      const onnx::Tensors results = graph.evaluate(values);
      return internal::Results(results.begin(), results.end());
    };
    const std::string plan = internal::graph::Plan(function, specs, {}).describe();
    EXPECT_NE(plan.find("recurrent by"), std::string::npos) << name << "\n" << plan;
  }
}

}  // namespace
}  // namespace nestrnn::test
