// Small files that ask for hours of work, or for more memory than there is.
#include "support/cells.h"
#include "support/graphs.h"

namespace nestrnn::test {
namespace {

using GraphLimits = GraphTest;

Verdict passes_limit(const std::function<void()>& action, const std::string& text) {
  return throws(action, text, ErrorCode::limit_exceeded);
}

// Adds `square`: `x` repeated to fill a matrix.
GraphWriter& add_square(GraphWriter& graph, const std::string& x, int64_t size) {
  graph.constant("size", Tensor::of<int64_t>({size, size}));
  return graph.node("Expand", {x, "size"}, {"square"});
}

// From x [`length`] to y [], through `count` products of squares.
GraphWriter products(int64_t size, int count, int64_t length = 1) {
  GraphWriter graph;
  graph.input("x", {length}).node("ReduceSum", {"x"}, {"one"});
  add_square(graph, "one", size).node("Neg", {"square"}, {"p0"});
  for (int i = 0; i < count; ++i)
    graph.node("MatMul", {"p" + std::to_string(i), "square"}, {"p" + std::to_string(i + 1)});
  graph.node("ReduceMax", {"p" + std::to_string(count)}, {"y"}, {{"keepdims", 0}});
  return graph.output("y", {});
}

const Arrays& one() {
  static const Arrays inputs{{"x", floats({1})}};
  return inputs;
}

TEST_F(GraphLimits, RefuseAProductOfHoursBeforeItStarts) {
  for (const int64_t length : {int64_t{1}, kUnknown}) {  // compiled, and eager
    const Graph graph = load(products(30'000, 1, length));
    EXPECT_TRUE(passes_limit([&] { graph.run(one()); }, "(max_operations)"));
    EXPECT_TRUE(passes_limit([&] { graph.run(one()); }, "MatMul node 'p1'"));
  }
  EXPECT_TRUE(passes_limit([&] { Model::load_bytes(products(30'000, 1).model()); }, "'p1'"));
}

// Each product is within the limit, and the nodes before the refusal would take minutes.
TEST_F(GraphLimits, AddUpTheWorkOfAllNodesAhead) {
  const Graph graph = load(products(10'000, 20, kUnknown));
  EXPECT_TRUE(passes_limit([&] { graph.run(one()); }, "MatMul node 'p10': a call would need"));
}

TEST_F(GraphLimits, LetACallUseAllThatItIsAllowed) {
  for (const int64_t length : {int64_t{1}, kUnknown}) {
    const auto run = [&](int64_t operations) {
      return load(products(100, 2, length), {.limits = {.max_operations = operations}}).run(one());
    };
    EXPECT_TRUE(same(run(2'100'000)["y"], full({}, -10'000)));
    EXPECT_TRUE(passes_limit([&] { run(1'900'000); }, "MatMul node 'p2'"));
  }
}

TEST_F(GraphLimits, CountTheValuesThatAreHeldAtOnce) {
  constexpr int kCount = 8;
  for (const int64_t length : {int64_t{1}, kUnknown}) {
    const auto run = [&](bool holds_all, int64_t size, const Limits& limits) {
      GraphWriter graph;
      graph.input("x", {length});
      add_square(graph, "x", size).node("Neg", {"square"}, {"v0"});
      GraphWriter::Names values{"v0"};
      for (int i = 1; i < kCount; ++i) {
        graph.node("Neg", {values.back()}, {"v" + std::to_string(i)});
        values.push_back("v" + std::to_string(i));
      }
      graph.node("Max", holds_all ? values : GraphWriter::Names{values.back()}, {"top"});
      graph.node("ReduceMax", {"top"}, {"y"}, {{"keepdims", 0}}).output("y", {});
      return load(graph, {.limits = limits}).run(one())["y"];
    };
    const Limits four_values{.max_run_bytes = 16 << 20};
    EXPECT_TRUE(same(run(false, 1024, four_values), full({}, 1)));
    EXPECT_TRUE(passes_limit([&] { run(true, 1024, four_values); }, "(max_run_bytes)"));
    EXPECT_TRUE(passes_limit([&] { run(true, 30'000, {}); }, "Neg node 'v4': a call would need"));
  }
}

TEST_F(GraphLimits, HoldOnlyTheBranchThatIsTaken) {
  GraphWriter costly;
  add_square(costly, "x", 1000).node("MatMul", {"square", "square"}, {"product"});
  costly.node("ReduceMax", {"product"}, {"top"}, {{"keepdims", 0}}).output("top", {});
  GraphWriter cheap;
  cheap.node("ReduceMax", {"x"}, {"same"}, {{"keepdims", 0}}).output("same", {});
  GraphWriter writer;
  writer.input("x", {1}).constant("zero", floats({0})).node("Greater", {"x", "zero"}, {"high"});
  writer.node("If", {"high"}, {"y"}, {{"then_branch", &costly}, {"else_branch", &cheap}});
  const Graph graph = load(writer.output("y", {}), {.limits = {.max_operations = 10'000'000}});
  EXPECT_TRUE(same(graph.run({{"x", floats({-3})}})["y"], full({}, -3)));
  EXPECT_TRUE(passes_limit([&] { graph.run(one()); }, "MatMul node 'product'"));
}

TEST_F(GraphLimits, HoldALoopWhoseLengthDependsOnTheData) {
  GraphWriter body;
  body.input("i", {}, DType::int64).input("on", {}, DType::boolean).input("v", {1000});
  body.node("Neg", {"v"}, {"w"}).output("on", {}, DType::boolean).output("w", {1000});
  GraphWriter writer;
  writer.input("n", {}, DType::int64).input("x", {1000}).output("y", {1000});
  writer.node("Loop", {"n", "", "x"}, {"y"}, {{"body", &body}});
  const Graph graph = load(writer, {.limits = {.max_operations = 100'000}});
  const auto run = [&](int64_t count) {
    return graph.run({{"n", full({}, count, DType::int64)}, {"x", full({1000}, 1)}})["y"];
  };
  EXPECT_TRUE(same(run(51), full({1000}, -1)));
  EXPECT_TRUE(passes_limit([&] { run(200); }, "(max_operations)"));
}

TEST_F(GraphLimits, HoldTheConstantsOfALoad) {
  const auto constant_product = [](int64_t size) {
    GraphWriter graph;
    graph.input("x", {1}).constant("one", floats({1}));
    add_square(graph, "one", size).node("MatMul", {"square", "square"}, {"product"});
    return graph.node("Add", {"product", "x"}, {"y"}).output("y", {size, size});
  };
  EXPECT_TRUE(passes_limit(
      [&] { load(constant_product(200), {.limits = {.max_operations = 1'000'000}}); },
      "MatMul node 'product': 8e+06 operations more would pass the limit (max_operations)"));
  EXPECT_TRUE(passes_limit([&] { load(constant_product(4000), {.limits = {.max_load_ms = 5}}); },
                           "(max_load_ms)"));
  const auto weights = put_arrays("model.npz", state_dict(3, 3, 5));
  EXPECT_TRUE(
      passes_limit([&] { Model::load(weights, {.limits = {.max_load_ms = 0}}); }, "(max_load_ms)"));
}

}  // namespace
}  // namespace nestrnn::test
