// Small streaming graphs, one for each kind of kernel. Each takes x and state, and gives y and
// state_out.
#pragma once

#include "support/graphs.h"

namespace nestrnn::test {

struct StreamGraph {
  std::string name;
  Shape input;
  std::string model;

  Shape chunk(int64_t steps, int64_t streams) const {
    return input.with_axis(0, streams).with_axis(0, steps);
  }
};

/// "convolution", "recurrent", "ring", "gather" and "branch".
const std::vector<StreamGraph>& stream_graphs();
const StreamGraph& stream_graph(const std::string& name);

inline LoadOptions stream_graph_options() { return {.state = {{"state", "state_out"}}}; }

}  // namespace nestrnn::test
