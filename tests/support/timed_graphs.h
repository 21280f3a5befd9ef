// Small graphs for whole sequences, whose results can be worked out by hand.
#pragma once

#include "support/cells.h"
#include "support/graphs.h"

namespace nestrnn::test {

/// From x [1, 1, steps], the sums of five steps. With a `padding` of 2 they are centred.
inline GraphWriter moving_sum(const std::string& y = "y", int64_t padding = 2) {
  GraphWriter graph;
  graph.input("x", {1, 1, -1}).constant("ones", full({1, 1, 5}, 1));
  graph.node("Conv", {"x", "ones"}, {y}, {{"pads", std::vector{padding, padding}}});
  return graph.output(y, {1, 1, -1});
}

/// A recurrent node with one gate and three units, over axis 0 of `x`.
inline GraphWriter& add_rnn(GraphWriter& graph, const std::string& x, const std::string& y,
                            const std::string& first = "",
                            const std::string& direction = "forward") {
  Weights draw;
  const Shape matrix{direction == "bidirectional" ? 2 : 1, 3, 3};
  graph.constant(y + "/w", draw(matrix)).constant(y + "/r", draw(matrix));
  return graph.node("RNN", {x, y + "/w", y + "/r", "", "", first}, {y, y + "/h"},
                    {{"hidden_size", 3}, {"direction", direction}});
}

/// From x [steps, 1, 3] to y [steps, 1, 1, 3]. Its state has no ports, and starts from 0.5.
inline GraphWriter learned_rnn() {
  GraphWriter graph;
  graph.input("x", {-1, 1, 3}).constant("learned", full({1, 1, 3}, 0.5));
  return add_rnn(graph, "x", "y", "learned").output("y", {-1, 1, 1, 3});
}

}  // namespace nestrnn::test
