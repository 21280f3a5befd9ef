// Random graphs for whole sequences, in which each step depends on a bounded part of the future.
#pragma once

#include "support/dice.h"
#include "support/graphs.h"

namespace nestrnn::test {

/// It has the input x, the output y, and perhaps the output `last`, of the last step alone.
struct CausalGraph {
  GraphWriter writer;
  std::string layers;  ///< For people.
  Shape input;         ///< For one stream and one step.
  int input_axis = 0;
  int output_axis = 0;
  int64_t fewest_steps = 1;  ///< With so many, every window has something to give.
  bool shows_time = false;   ///< Whether a recurrence or a window tells which axis is time.
  bool is_exact = true;      ///< Whether the order of its sums is the same for any length.
};

CausalGraph random_causal_graph(Dice& dice);

}  // namespace nestrnn::test
