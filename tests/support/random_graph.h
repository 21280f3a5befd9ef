// Random valid ONNX graphs with state.
#pragma once

#include "support/graph_builder.h"

namespace nestrnn::test {

struct RandomGraph {
  GraphWriter writer;
  std::vector<GraphValue> inputs;  ///< Without the state.
  std::vector<GraphValue> state;
  std::vector<StatePair> state_pairs;
  std::string listing;
  std::set<std::string> kinds;  ///< Its operators, recipes and kinds of state.

  std::string model() const { return writer.model(20); }
};

/// Any floats within 2 of zero and any small integers are valid for its inputs and state.
RandomGraph random_graph(uint64_t seed);

/// The names of the recipes for nodes and state. Consecutive seeds feature each in turn.
std::vector<std::string> recipe_names();

}  // namespace nestrnn::test
