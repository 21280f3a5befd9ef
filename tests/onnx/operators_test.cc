#include <bit>
#include <numeric>
#include <set>

#include "nestrnn/serve/diagnostics.h"
#include "support/cells.h"
#include "support/graphs.h"

namespace nestrnn::test {
namespace {

using Onnx = GraphTest;
using Ints = std::vector<int64_t>;

TEST_F(Onnx, GivesTheFrameworksNumbers) {
  int64_t count = 0;
  for (const auto& folder : std::filesystem::directory_iterator(data_file("onnx"))) {
    EXPECT_TRUE(gives_expected(folder.path().filename()));
    ++count;
  }
  EXPECT_GT(count, 20);
}

// See make_operator_cases.py.
TEST_F(Onnx, OperatorsAgreeWithTheReferenceOnEachInstructionSet) {
  Arrays all = read_arrays(data_file("operators.safetensors")).arrays;
  int64_t count = 0;
  for_each_instruction_set([&] {
    for (const auto& file : std::filesystem::directory_iterator(data_file("operators"))) {
      const std::string prefix = file.path().stem().string() + "/";
      const Graph graph = Graph::load(file);
      Arrays inputs;
      Arrays expected;
      for (const GraphPort& port : graph.inputs()) inputs[port.name] = all[prefix + port.name];
      for (const GraphPort& port : graph.outputs()) expected[port.name] = all[prefix + port.name];
      EXPECT_TRUE(near(as_nest(graph.run(inputs)), as_nest(expected), 5e-6)) << prefix;
      ++count;
    }
  });
  EXPECT_GT(count, 100);
}

// Each stream's first input is the case's, with its elements rotated by the stream's number.
TEST_F(Onnx, EachOperatorRunsManyStreamsInAPlan) {
  constexpr int64_t kStreams = 19;
  Arrays all = read_arrays(data_file("operators.safetensors")).arrays;
  std::vector<StreamId> ids(kStreams);
  std::iota(ids.begin(), ids.end(), 0);
  std::set<std::string> unplanned;
  for (const auto& file : std::filesystem::directory_iterator(data_file("operators"))) {
    const std::string name = file.path().stem().string();
    SCOPED_TRACE(name);
    const Graph graph = Graph::load(file);
    Arrays inputs;
    for (const GraphPort& port : graph.inputs()) inputs[port.name] = all[name + "/" + port.name];
    if (!inputs.contains("x0") || !is_floating(inputs["x0"].dtype()) || inputs["x0"].size() == 0 ||
        name.starts_with("Range"))
      continue;
    const Model model = Model::load(file);
    if (detail::describe_plan(model).find("no plan") != std::string::npos) {
      if (inputs.size() == 1) unplanned.insert(name.substr(0, name.find('-')));
      continue;
    }
    const Tensor x = inputs["x0"];
    Arrays rows;
    for (const auto& [input, value] : inputs)
      rows[input] = broadcast_to(value, value.shape().with_axis(0, kStreams).with_axis(0, 1));
    const Tensor rotations = mod(expand_dims(arange(kStreams), 1) + arange(x.size()), x.size());
    rows["x0"] = reshape(gather(reshape(x, {-1}), rotations), rows["x0"].shape());
    Streams streams(model);
    for (const StreamId id : ids) streams.open(id);
    const Tensors together = streams.step(ids, as_nest(rows));
    for (int64_t row = 0; row < kStreams; row += 6) {
      inputs["x0"] = unstack(unstack(rows["x0"])[0])[row];
      for (const auto& [output, alone] : graph.run(inputs))
        EXPECT_TRUE(same(unstack(unstack(together[output])[0])[row], alone)) << output;
    }
  }
  EXPECT_EQ(unplanned, (std::set<std::string>{"NonZero", "Unique"}));
}

TEST_F(Onnx, NegativePadsMayPassTheirAxis) {
  const auto padded = [&](int64_t before, int64_t after) {
    GraphWriter graph;
    graph.input("x", {3})
        .constant("pads", Tensor::of({before, after}))
        .constant("nine", full({}, 9));
    graph.node("Pad", {"x", "pads", "nine"}, {"y"}).output("y", {-1});
    return load(graph).run({{"x", Tensor::of({1.F, 2.F, 3.F})}})["y"];
  };
  EXPECT_TRUE(same(padded(-5, 4), full({2}, 9)));
  EXPECT_TRUE(same(padded(2, -4), full({1}, 9)));
  EXPECT_TRUE(same(padded(-2, 1), Tensor::of({3.F, 9.F})));
  EXPECT_TRUE(throws([&] { padded(-5, 1); }, "removes more than axis 0"));
}

TEST_F(Onnx, ALoopWithNoConditionInputWarnsIfItsBodyComputesOne) {
  const auto warning_for = [&](const std::string& op, const GraphWriter::Names& inputs,
                               const std::string& condition) {
    GraphWriter body;
    body.input("i", {}, DType::int64).input("go", {}, DType::boolean).input("sum", {});
    body.node(op, inputs, {"again"}).node("Add", {"sum", "x"}, {"next"});
    body.output("again", {}, DType::boolean).output("next", {});
    GraphWriter graph;
    graph.input("x", {}).constant("trips", full({}, 3, DType::int64));
    graph.constant("yes", full({}, true, DType::boolean));
    graph.node("Loop", {"trips", condition, "x"}, {"y"}, {{"body", &body}}).output("y", {});
    std::string log;
    set_log_sink([&](LogLevel, std::string_view text) { log += text; }, LogLevel::warning);
    const auto y = load(graph).run({{"x", full({}, 1)}})["y"].item<float>();
    set_log_sink({});
    EXPECT_EQ(y, condition.empty() ? 4 : 2) << op;
    return log;
  };
  EXPECT_TRUE(warning_for("Less", {"sum", "x"}, "").starts_with("Loop node 'y' has no condition"));
  EXPECT_EQ(warning_for("Less", {"sum", "x"}, "yes"), "");
  EXPECT_EQ(warning_for("Identity", {"go"}, ""), "");
  EXPECT_EQ(warning_for("Identity", {"yes"}, ""), "");
}

TEST_F(Onnx, Layout1IsTheTransposedResultOfLayout0) {
  const auto run = [&](int64_t layout, const Tensor& x) {
    Weights draw;
    GraphWriter graph;
    graph.input("x", x.shape()).constant("w", draw({1, 20, 4})).constant("r", draw({1, 20, 5}));
    graph.node("LSTM", {"x", "w", "r"}, {"y"}, {{"layout", layout}}).output("y", {-1, -1, -1, 5});
    return load(graph).run({{"x", x}})["y"];
  };
  const Tensor x = Weights()({2, 3, 4});
  EXPECT_EQ(run(1, x).shape(), (Shape{2, 3, 1, 5}));
  EXPECT_TRUE(same(run(1, x), transpose(run(0, transpose(x, {1, 0, 2})), {2, 0, 1, 3})));
}

TEST_F(Onnx, NamesTheInputOrNodeThatFrozeASize) {
  const auto exported = [&](const Shape& declared) {
    GraphWriter graph;
    graph.input("x", declared).constant("shape", Tensor::of<int64_t>({6, 2, -1}));
    return load(graph.node("Reshape", {"x", "shape"}, {"frozen"}).output("frozen", {6, 2, 3}));
  };
  const Arrays larger{{"x", zeros({9, 5, 3})}};
  EXPECT_TRUE(throws([&] { exported({6, 2, 3}).run(larger); }, "input x: expected float32[6,2,3]"));
  EXPECT_TRUE(throws([&] { exported({-1, -1, 3}).run(larger); }, "Reshape node 'frozen'"));
}

TEST_F(Onnx, ScanSumsAReversedInputOnAnyAxis) {
  GraphWriter body;
  body.input("sum", {1}).input("x", {1}).node("Add", {"sum", "x"}, {"next"});
  body.output("next", {1}).output("next", {1});
  for (const int64_t axis : {0, -1}) {
    const Tensor x = floats({1, 2, 3}, axis == 0 ? Shape{3, 1} : Shape{1, 3});
    GraphWriter graph;
    graph.input("xs", x.shape()).constant("zero", zeros({1})).output("sums", {3, 1});
    graph.node("Scan", {"zero", "xs"}, {"last", "sums"},
               {{"body", &body},
                {"num_scan_inputs", 1},
                {"scan_input_directions", Ints{1}},
                {"scan_input_axes", Ints{axis}}});
    EXPECT_TRUE(same(load(graph).run({{"xs", x}})["sums"], floats({3, 5, 6}, {3, 1})));
  }
}

// It doubles x on each turn, and stacks what it had. With no trip count, it never ends.
GraphWriter doubling_loop(const std::string& trips) {
  GraphWriter body;
  body.input("i", {}, DType::int64).input("on", {}, DType::boolean).input("v", {2});
  body.node("Add", {"v", "v"}, {"twice"})
      .output("on", {}, DType::boolean)
      .output("twice", {2})
      .output("v", {2});
  GraphWriter graph;
  graph.input("x", {2}).input("trips", {}, DType::int64).output("last", {2}).output("all", {-1, 2});
  return graph.node("Loop", {trips, "", "x"}, {"last", "all"}, {{"body", &body}});
}

TEST_F(Onnx, LoopOfNoTripsKeepsItsValuesAndStacksNothing) {
  const Graph graph = load(doubling_loop("trips"));
  const auto run = [&](int64_t trips) {
    return as_nest(graph.run({{"x", floats({1, 3})}, {"trips", full({}, trips, DType::int64)}}));
  };
  EXPECT_TRUE(same(run(0), dict({{"last", floats({1, 3})}, {"all", zeros({0, 2})}})));
  EXPECT_TRUE(
      same(run(2), dict({{"last", floats({4, 12})}, {"all", floats({1, 3, 2, 6}, {2, 2})}})));
}

TEST_F(Onnx, EndlessLoopEndsAtTheLimitOrTheDeadline) {
  const Arrays inputs{{"x", zeros({2})}, {"trips", zeros({}, DType::int64)}};
  EXPECT_TRUE(
      throws([&] { load(doubling_loop(""), {.limits = {.max_iterations = 50}}).run(inputs); },
             "max_iterations", ErrorCode::limit_exceeded));
  const LoadOptions endless{.limits = {.max_iterations = std::numeric_limits<int64_t>::max()}};
  const Graph graph = load(doubling_loop(""), endless);
  const std::chrono::milliseconds soon(5);
  EXPECT_TRUE(throws([&] { graph.run(inputs, {soon}); }, "deadline", ErrorCode::limit_exceeded));
  Session session(Model(graph.cell()), {.time_limit = soon});
  EXPECT_TRUE(throws(
      [&] { session.run(dict({{"x", zeros({1, 1, 2})}, {"trips", zeros({1, 1}, DType::int64)}})); },
      "deadline", ErrorCode::limit_exceeded));
}

TEST_F(Onnx, IfRunsOnlyItsBranchWhichSeesTheOuterValues) {
  GraphWriter negated;
  negated.node("Neg", {"x"}, {"a"}).output("a", {2});
  GraphWriter picked;
  picked.node("Gather", {"x", "at"}, {"b"}).output("b", {2});
  GraphWriter graph;
  graph.input("x", {2}).input("at", {2}, DType::int32).input("flag", {}, DType::boolean);
  graph.node("If", {"flag"}, {"y"}, {{"then_branch", &negated}, {"else_branch", &picked}});
  const Graph loaded = load(graph.output("y", {2}));
  const auto run = [&](bool flag, int first) {
    return loaded.run({{"x", floats({1, 2})},
                       {"at", Tensor::of({first, 0})},
                       {"flag", full({}, flag, DType::boolean)}})["y"];
  };
  EXPECT_TRUE(same(run(true, 9), floats({-1, -2})));
  EXPECT_TRUE(same(run(false, 1), floats({2, 1})));
  EXPECT_TRUE(throws([&] { run(false, 9); }, "out of range"));
}

TEST_F(Onnx, ReadsConstantsFromTheTypedFields) {
  GraphWriter graph;
  graph.listed("int32", DType::int32, 5, {-3, 4}).output("int32", {2}, DType::int32);
  graph.listed("int64", DType::int64, 7, {int64_t{1} << 40}).output("int64", {1}, DType::int64);
  graph.listed("half", DType::float16, 5, {0xc100})
      .node("Cast", {"half"}, {"float"}, {{"to", 1}})
      .output("float", {1});
  graph.listed("double", DType::float64, 10, {std::bit_cast<int64_t>(0.1)})
      .output("double", {1}, DType::float64);
  EXPECT_TRUE(same(as_nest(load(graph).run({})), dict({{"int32", Tensor::of({-3, 4})},
                                                       {"int64", Tensor::of({int64_t{1} << 40})},
                                                       {"float", floats({-2.5})},
                                                       {"double", Tensor::of({0.1})}})));
}

TEST_F(Onnx, ActivationsHaveTheGradientsOfFiniteDifferences) {
  for (const char* op : {"Erf", "Softplus", "Elu", "LeakyRelu", "Swish", "Gelu"}) {
    GraphWriter writer;
    writer.input("x", {3}, DType::float64).node(op, {"x"}, {"y"}).output("y", {3}, DType::float64);
    const Graph graph = Graph::load(put("m.onnx", writer.model(20)));
    const auto f = [&](const Tensor& x) { return graph.run({{"x", x}})["y"]; };
    const Tensor x = Tensor::of({-1.5, 0.25, 2.0});
    EXPECT_TRUE(near(value_and_grad([&](const Tensor& p) { return reduce_sum(f(p)); }, x).gradients,
                     (f(x + 1e-6) - f(x - 1e-6)) / 2e-6, 1e-7))
        << op;
  }
}

TEST_F(Onnx, SoftmaxBeforeOpset13MergesTheLaterAxes) {
  GraphWriter graph;
  graph.input("x", {1, 2, 2}).node("Softmax", {"x"}, {"y"}).output("y", {1, 2, 2});
  for (const auto& [opset, share] : {std::pair(12, 0.25), std::pair(13, 0.5)}) {
    EXPECT_TRUE(
        same(Graph::load(put("m.onnx", graph.model(opset))).run({{"x", zeros({1, 2, 2})}})["y"],
             full({1, 2, 2}, share)));
  }
}

TEST_F(Onnx, WritesInPlaceOnlyWhatNothingElseHolds) {
  GraphWriter graph;
  graph.input("x", {3})
      .constant("one", full({}, 1))
      .constant("at", Tensor::of<int64_t>({0}, {1, 1}));
  graph.constant("seven", floats({7}))
      .node("Add", {"x", "one"}, {"a"})
      .node("Identity", {"a"}, {"kept"});
  graph.node("Mul", {"a", "a"}, {"b"})
      .node("ScatterND", {"a", "at", "seven"}, {"c"})
      .node("Sub", {"b", "c"}, {"d"});
  graph.node("Sigmoid", {"d"}, {"s"})
      .node("Mul", {"s", "d"}, {"y"})
      .output("kept", {3})
      .output("y", {3});
  std::array<float, 3> values{1, 2, 3};
  const Graph loaded = load(graph);
  const Tensor d = floats({-3, 6, 12});
  for (const Tensor& x : {floats({1, 2, 3}), Tensor::borrow(values.data(), {3})}) {
    EXPECT_TRUE(same(as_nest(loaded.run({{"x", x}})),
                     dict({{"kept", floats({2, 3, 4})}, {"y", d * sigmoid(d)}})));
    EXPECT_TRUE(same(x, floats({1, 2, 3})));
  }
}

TEST_F(Onnx, RunsNodesThatAreOutOfOrderAndSequences) {
  GraphWriter graph;
  graph.input("x", {2})
      .constant("first", zeros({}, DType::int64))
      .output("y", {2})
      .output("n", {}, DType::int64);
  graph.node("SequenceAt", {"two", "first"}, {"y"}).node("SequenceLength", {"one"}, {"n"});
  graph.node("SequenceInsert", {"one", "minus", "first"}, {"two"}).node("Neg", {"x"}, {"minus"});
  EXPECT_TRUE(same(
      as_nest(load(graph.node("SequenceConstruct", {"x"}, {"one"})).run({{"x", floats({1, 2})}})),
      dict({{"y", floats({-1, -2})}, {"n", full({}, 1, DType::int64)}})));
}

}  // namespace
}  // namespace nestrnn::test
