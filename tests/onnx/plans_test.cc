// What graphs compile to, and the limits that hold while they compile and run.
#include "graph/internal/plan_cache.h"
#include "nestrnn/serve/diagnostics.h"
#include "support/cells.h"
#include "support/stream_graphs.h"

namespace nestrnn::test {
namespace {

using internal::graph::PlanCache;

Tensor ones(const Shape& shape) { return full(shape, 1.0F); }
Tensor integers(std::initializer_list<int64_t> values) { return Tensor::of(values); }
Tensor integer(int64_t value) { return full({}, value, DType::int64); }
std::string name(const std::string& stem, int64_t i) { return stem + std::to_string(i); }

Verdict holds(const std::string& text, const std::string& part, int64_t times = 1) {
  int64_t count = 0;
  for (size_t at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) ++count;
  return Verdict(count == times) << "'" << part << "' is " << count << " times in\n"
                                 << text.substr(0, 2000);
}

// Doubles `from` as often as `trips` says.
void add_loop(GraphWriter& graph, const std::string& trips, const std::string& from,
              const std::string& to) {
  GraphWriter body;
  body.input(to + "i", {}, DType::int64).input(to + "go", {}, DType::boolean).input(to + "v", {1});
  body.node("Add", {to + "v", to + "v"}, {to + "next"});
  body.node("Identity", {to + "go"}, {to + "more"});
  body.output(to + "more", {}, DType::boolean).output(to + "next", {1});
  graph.node("Loop", {trips, "", from}, {to}, {{"body", &body}});
}

class Plans : public GraphTest {
 protected:
  Model model(const GraphWriter& graph, const LoadOptions& options = {}) const {
    return Model::load(put("model.onnx", graph.model()), options);
  }
  std::string plan(const GraphWriter& graph) const { return detail::describe_plan(model(graph)); }
  std::string plan(const StreamGraph& graph) const {
    return detail::describe_plan(
        Model::load(put("model.onnx", graph.model), stream_graph_options()));
  }
};

TEST_F(Plans, FuseElementwiseOpsAndComputeRepeatsOnce) {
  GraphWriter graph;
  graph.input("x", {1, 8}).node("Tanh", {"x"}, {"a"}).node("Tanh", {"x"}, {"b"});
  graph.node("Mul", {"a", "b"}, {"c"}).node("Exp", {"c"}, {"y"}).output("y", {1, 8});
  const std::string text = plan(graph);
  EXPECT_TRUE(holds(text, "tile of 16: 1 kernels"));
  EXPECT_TRUE(holds(text, "map of 3"));
}

TEST_F(Plans, KeepStateThatShiftsInARingBuffer) {
  EXPECT_TRUE(holds(plan(stream_graph("ring")), "ring buffer: a call writes 32 of its 224"));
  EXPECT_TRUE(holds(plan(stream_graph("convolution")), "ring buffer", 0));
}

TEST_F(Plans, HoistTheProductsOfUnrolledSteps) {
  GraphWriter graph;
  graph.input("x", {5, 8}).constant("w", Weights()({8, 6})).constant("h0", zeros({1, 6}));
  graph.constant("i0", integers({0}));
  for (int64_t t = 0; t < 5; ++t) {
    graph.constant(name("i", t + 1), integers({t + 1}))
        .node("Slice", {"x", name("i", t), name("i", t + 1), "i0"}, {name("x", t)})
        .node("MatMul", {name("x", t), "w"}, {name("p", t)})
        .node("Add", {name("p", t), name("h", t)}, {name("h", t + 1)});
  }
  EXPECT_TRUE(holds(plan(graph.output("h5", {1, 6})), "linear"));
}

TEST_F(Plans, SayWhatIsMaskedAndWhatRunsAStreamAtATime) {
  const std::string branch = plan(stream_graph("branch"));
  EXPECT_TRUE(holds(branch, "masked branch"));
  EXPECT_TRUE(holds(branch, "a stream at a time", 0));

  GraphWriter graph;
  add_loop(graph.input("x", {1}).input("n", {}, DType::int64).output("y", {1}), "n", "x", "y");
  EXPECT_TRUE(holds(plan(graph), "(a stream at a time: its number of"));
}

TEST_F(Plans, CountTheIterationsOfAllAStreamsRegions) {
  GraphWriter graph;
  graph.input("x", {1}).input("n", {}, DType::int64).output("y", {1});
  graph.constant("two", integer(2)).node("Greater", {"n", "two"}, {"is_long"});
  GraphWriter yes;
  add_loop(yes.output("more", {1}), "n", "a", "more");
  GraphWriter no;
  no.node("Identity", {"a"}, {"same"}).output("same", {1});
  add_loop(graph, "n", "x", "a");
  graph.node("If", {"is_long"}, {"b"}, {{"then_branch", &yes}, {"else_branch", &no}});
  add_loop(graph, "n", "b", "y");

  const Model limited = model(graph, {.limits = {.max_iterations = 9}});
  ASSERT_TRUE(holds(detail::describe_plan(limited), "eager region", 3));
  Session session(limited);
  const auto run = [&](std::initializer_list<int64_t> trips) {
    return session.run(dict({{"x", ones({1, 4, 1})}, {"n", reshape(integers(trips), {1, 4})}}));
  };
  EXPECT_TRUE(same(run({3, 2, 0, 3}).outputs["y"], floats({512, 16, 1, 512}, {1, 4, 1})));
  EXPECT_TRUE(throws([&] { run({1, 4, 1, 1}); }, "max_iterations", ErrorCode::limit_exceeded));
}

// The loop is constant, so recording computes it. That would take minutes.
TEST_F(Plans, StopCompilingAtACallsTimeLimit) {
  GraphWriter body;
  body.input("i", {}, DType::int64).input("go", {}, DType::boolean).input("v", {1024, 1024});
  body.node("MatMul", {"v", "v"}, {"next"}).node("Identity", {"go"}, {"more"});
  body.output("more", {}, DType::boolean).output("next", {1024, 1024});
  GraphWriter graph;
  graph.input("x", {-1}).constant("n", integer(10'000)).constant("m", zeros({1024, 1024}));
  graph.node("Loop", {"n", "", "m"}, {"last"}, {{"body", &body}});
  graph.node("Add", {"last", "x"}, {"y"}).output("y", {1024, 1024});

  std::string log;
  set_log_sink([&](LogLevel, std::string_view message) { log += message; });
  Session session(model(graph), {.time_limit = std::chrono::milliseconds(10)});
  EXPECT_TRUE(throws([&] { session.run(dict({{"x", ones({2, 1, 1})}})); }, "time_limit",
                     ErrorCode::limit_exceeded));
  set_log_sink({});
  EXPECT_TRUE(holds(log, "passed its deadline"));
}

TEST_F(Plans, TakeNoMemoryForABranchThatIsNotTaken) {
  for (const bool is_constant : {false, true}) {
    GraphWriter yes;
    yes.constant("c", ones({1})).constant("shape", integers({1 << 20, 1 << 13}));
    yes.node("Shape", {"x"}, {"one"}).node("Mul", {"shape", "one"}, {"size"});
    yes.node("Expand", {is_constant ? "c" : "x", "size"}, {"wide"}).node("Exp", {"wide"}, {"huge"});
    yes.node("ReduceSum", {"huge"}, {"sum"}, {{"keepdims", 0}}).output("sum", {});
    GraphWriter no;
    no.node("ReduceSum", {"x"}, {"small"}, {{"keepdims", 0}}).output("small", {});
    GraphWriter graph;
    graph.input("x", {-1}).input("wide_enough", {}, DType::boolean).output("y", {});
    graph.node("If", {"wide_enough"}, {"y"}, {{"then_branch", &yes}, {"else_branch", &no}});

    const Model loaded = model(graph);
    EXPECT_TRUE(holds(detail::describe_plan(loaded), "no plan"));
    const Tensors x =
        dict({{"x", ones({1, 2, 1})}, {"wide_enough", zeros({1, 2}, DType::boolean)}});
    EXPECT_TRUE(same(Session(loaded).run(x).outputs["y"], ones({1, 2})));
  }
}

TEST_F(Plans, NeedNoTablesForAHugeInputThatIsNotRead) {
  GraphWriter graph;
  graph.input("x", {1 << 20, 1 << 20}).node("Shape", {"x"}, {"y"}).output("y", {2}, DType::int64);
  EXPECT_TRUE(holds(plan(graph), "the kernels for a tile of 16"));
}

TEST_F(Plans, AreNotMadeWithGigabytesOfTables) {
  GraphWriter graph;
  graph.input("x", {1, 1, 1}).constant("w", ones({1, 1, 3})).output("y", {1, 1, -1});
  graph.node("Conv", {"x", "w"}, {"y"}, {{"pads", std::vector<int64_t>{1 << 26, 1 << 26}}});
  EXPECT_TRUE(holds(plan(graph), "too large tables"));
}

TEST_F(Plans, TakeProductsOfNoElements) {
  GraphWriter graph;
  graph.input("x", {3, 4}).constant("left", zeros({0, 3})).input("right", {4, 0});
  graph.node("MatMul", {"left", "x"}, {"a"}).node("MatMul", {"x", "right"}, {"b"});
  const Arrays y = load(graph.output("a", {0, 4}).output("b", {3, 0}))
                       .run({{"x", ones({3, 4})}, {"right", zeros({4, 0})}});
  EXPECT_TRUE(same(y.at("a"), zeros({0, 4})));
  EXPECT_TRUE(same(y.at("b"), zeros({3, 0})));
}

TEST_F(Plans, PickAFewElementsOfATransposedValue) {
  GraphWriter graph;
  graph.input("x", {20, 30}).constant("picks", integers({7, 599, 41})).output("y", {3});
  graph.constant("flat", integers({-1})).node("Transpose", {"x"}, {"t"}).node("Neg", {"t"}, {"n"});
  graph.node("Reshape", {"n", "flat"}, {"line"}).node("Gather", {"line", "picks"}, {"y"});
  EXPECT_TRUE(
      same(load(graph).run({{"x", counting({20, 30})}}).at("y"), floats({-210, -599, -32})));
}

TEST_F(Plans, MultiplyFloat64AlikeInAnyLayout) {
  Weights draw(DType::float64);
  for (const Shape& shape : {Shape{4, 1}, Shape{9, 5}, Shape{40, 33}}) {
    const Tensor a = draw({10, shape[0]});
    const Tensor b = draw(shape);
    EXPECT_TRUE(near(matmul(a, transpose(transpose(b).contiguous())), matmul(a, b), 0));
    const Tensor spread = slice(concat({b, b}, 1), 1, 0, shape[1]);
    EXPECT_TRUE(near(matmul(a, spread), matmul(a, b), 0));
  }
}

// A hundred copies of the packed weights would take 50 MB, and the load may take 13.
TEST_F(Plans, PackAnLstmThatIsCalledAHundredTimesOnce) {
  Weights draw;
  GraphWriter graph;
  graph.input("x", {1, 1, 128}).constant("h0", zeros({1, 1, 128}));
  graph.constant("w", draw({1, 512, 128}, 0.1)).constant("r", draw({1, 512, 128}, 0.1));
  for (int64_t t = 0; t < 100; ++t)
    graph.node("LSTM", {"x", "w", "r", "", "", name("h", t)}, {"", name("h", t + 1)},
               {{"hidden_size", 128}});
  const Model loaded = model(graph.output("h100", {1, 1, 128}), {.limits = {.max_bytes = 1 << 20}});
  EXPECT_TRUE(holds(detail::describe_plan(loaded), "recurrent by", 100));
}

TEST_F(Plans, CompileAHundredThousandNodes) {
  constexpr int64_t kNodes = 100'000;
  GraphWriter graph;
  graph.input("v0", {1, 2}).constant("one", ones({})).output(name("v", kNodes), {1, 2});
  for (int64_t i = 0; i < kNodes; ++i) graph.node("Add", {name("v", i), "one"}, {name("v", i + 1)});
  Session session(model(graph));
  const detail::Profiler profiler;
  const Tensor x = counting({1, 3, 1, 2});
  EXPECT_TRUE(same(session.run(dict({{"v0", x}})).outputs[name("v", kNodes)], x + kNodes));
  EXPECT_FALSE(profiler.times().empty()) << "no plan ran";
}

// Past a size, these are plain copies instead of a table of each element's source.
TEST_F(Plans, ConcatenateAndGatherLargeValues) {
  constexpr int64_t kSize = 40'000;
  const Tensor order = integers({2, 0, 0});
  GraphWriter graph;
  graph.input("x", {2, kSize}).constant("order", order).node("Neg", {"x"}, {"minus"});
  graph.node("Concat", {"x", "minus"}, {"both"}, {{"axis", 0}});
  graph.node("Gather", {"both", "order"}, {"y"}).output("y", {3, kSize});
  const std::string text = plan(graph);
  EXPECT_TRUE(text.find("concat") != std::string::npos && text.find("gather") != std::string::npos)
      << text;
  const Tensor x = counting({1, 5, 2, kSize});
  EXPECT_TRUE(same(Session(model(graph)).run(dict({{"x", x}})).outputs["y"],
                   gather(concat({x, -x}, 2), order, 2)));
}

TEST_F(Plans, ShareALargeLstmBetweenThreads) {
  Weights draw;
  GraphWriter graph;
  graph.input("x", {8, 1, 64}).constant("w", draw({1, 1024, 64}, 0.1));
  graph.constant("r", draw({1, 1024, 256}, 0.1));
  graph.node("LSTM", {"x", "w", "r"}, {"y"}, {{"hidden_size", 256}}).output("y", {8, 1, 1, 256});
  const Model lstm = model(graph);
  for (const int64_t streams : {1, 2, 16}) {
    const Tensors x = dict({{"x", draw({2, streams, 8, 1, 64})}});
    EXPECT_TRUE(same(Session(lstm, {.threads = 2}).run(x).outputs, Session(lstm).run(x).outputs));
  }
}

TEST(PlanCache, StaysWithinItsLimitForEverNewShapes) {
  const PlanCache cache([](internal::Inputs in) { return internal::Results(tanh(in[0])); }, {},
                        "tanh", {.has_streams = true});
  std::vector<std::weak_ptr<const internal::graph::Plan>> plans;
  for (int64_t size = 1; size <= 200; ++size) {
    plans.emplace_back(cache.prepare(std::array{TensorSpec({size})}, PlanCache::kManyUses));
    ASSERT_FALSE(plans.back().expired());
  }
  EXPECT_EQ(std::ranges::count_if(plans, [](const auto& plan) { return !plan.expired(); }),
            PlanCache::kMaxPlans);

  // Shapes that come once push no plan out.
  for (int64_t size = 201; size <= 400; ++size)
    ASSERT_EQ(cache.prepare(std::array{TensorSpec({size})}, 1), nullptr);
  EXPECT_FALSE(plans[200 - PlanCache::kMaxPlans].expired());
}

}  // namespace
}  // namespace nestrnn::test
