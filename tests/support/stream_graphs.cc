#include "support/stream_graphs.h"

#include <algorithm>
#include <stdexcept>

#include "support/cells.h"

namespace nestrnn::test {
namespace {

using Ints = std::vector<int64_t>;

StreamGraph finish(const std::string& name, GraphWriter& graph, const Shape& x, const Shape& state,
                   const Shape& y) {
  graph.input("x", x).input("state", state).output("y", y).output("state_out", state);
  return {name, x, graph.model()};
}

StreamGraph convolution() {
  GraphWriter graph;
  graph.constant("w", Weights()({16, 16, 3}, 0.2))
      .node("Add", {"x", "state"}, {"sum"})
      .node("Conv", {"sum", "w"}, {"y"}, {{"pads", Ints{1, 1}}})
      .node("Tanh", {"y"}, {"state_out"});
  return finish("convolution", graph, {1, 16, 64}, {1, 16, 64}, {1, 16, 64});
}

StreamGraph recurrent() {
  Weights draw;
  GraphWriter graph;
  graph.constant("w", draw({1, 288, 64}, 0.1)).constant("r", draw({1, 288, 96}, 0.1));
  graph.node("GRU", {"x", "w", "r", "", "", "state"}, {"y", "state_out"}, {{"hidden_size", 96}});
  return finish("recurrent", graph, {4, 1, 64}, {1, 1, 96}, {4, 1, 1, 96});
}

StreamGraph ring() {
  GraphWriter graph;
  graph.constant("w", Weights()({4, 8, 3}));
  graph.constant("one", Tensor::of<int64_t>({1})).constant("end", Tensor::of<int64_t>({8}));
  graph.node("Concat", {"state", "x"}, {"window"}, {{"axis", 1}})
      .node("Slice", {"window", "one", "end", "one"}, {"state_out"})
      .node("Conv", {"window", "w"}, {"y"});
  return finish("ring", graph, {1, 1, 32}, {1, 7, 32}, {1, 4, 30});
}

StreamGraph lookup() {
  GraphWriter graph;
  graph.constant("table", Weights()({8, 16}))
      .node("ArgMax", {"x"}, {"index"}, {{"axis", 1}, {"keepdims", 0}})
      .node("Gather", {"table", "index"}, {"row"})
      .node("Add", {"state", "row"}, {"y"})
      .node("Tanh", {"y"}, {"state_out"});
  return finish("gather", graph, {1, 8}, {1, 16}, {1, 16});
}

StreamGraph branch() {
  GraphWriter yes;
  yes.node("Add", {"x", "state"}, {"sum"}).output("sum", {1, 8});
  GraphWriter no;
  no.node("Mul", {"x", "state"}, {"product"}).output("product", {1, 8});
  GraphWriter graph;
  graph.constant("zero", zeros({}))
      .node("ReduceSum", {"x"}, {"total"}, {{"keepdims", 0}})
      .node("Greater", {"total", "zero"}, {"positive"})
      .node("If", {"positive"}, {"y"}, {{"then_branch", &yes}, {"else_branch", &no}})
      .node("Tanh", {"y"}, {"state_out"});
  return finish("branch", graph, {1, 8}, {1, 8}, {1, 8});
}

}  // namespace

const std::vector<StreamGraph>& stream_graphs() {
  static const std::vector all{convolution(), recurrent(), ring(), lookup(), branch()};
  return all;
}

const StreamGraph& stream_graph(const std::string& name) {
  const auto found = std::ranges::find(stream_graphs(), name, &StreamGraph::name);
  if (found == stream_graphs().end()) throw std::invalid_argument("no stream graph " + name);
  return *found;
}

}  // namespace nestrnn::test
