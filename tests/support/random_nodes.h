// Recipes for the nodes of random graphs.
#pragma once

#include "support/graph_builder.h"

namespace nestrnn::test {

/// Adds one node, and any that make its operands valid. The results are kept in the builder.
struct Recipe {
  std::string name;  ///< Usually the operator. It is passed to `add`.
  void (*add)(GraphBuilder& g, const std::string& name);
  int weight = 1;  ///< How often it is drawn. With 0, it is only ever a graph's featured recipe.
};

std::vector<Recipe> elementwise_recipes();
std::vector<Recipe> movement_recipes();
std::vector<Recipe> indexing_recipes();
std::vector<Recipe> layer_recipes();
std::vector<Recipe> control_recipes();

void add_random_node(GraphBuilder& g);

}  // namespace nestrnn::test
