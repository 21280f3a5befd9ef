// A gate's argument as a sum of products and a bias, however the graph spells it.
#pragma once

#include "io/src/onnx/recurrences/facts.h"

namespace nestrnn::internal::onnx::recurrences {

/// The same rows, from before any nodes that only add or remove axes of size 1.
const Fact& without_reshapes(const Fact& value);

/// The step of a sequence that `rows` are, if they are one.
std::optional<Pick> pick_of(const Fact& rows);
bool is_same_step(const Pick& a, const Pick& b);

/// Rows times constant weights.
struct Product {
  const Fact* operand;       // null if the product is taken before the step is picked
  std::optional<Pick> pick;  // if the operand is a step of a sequence
  Tensor weights;            // [inputs, units]
};

struct Affine {
  std::vector<Product> products{};
  std::vector<float> bias{};
  int64_t bias_rows = 1;        // a constant may repeat the bias for each row of a batch
  const Fact* gated = nullptr;  // one more term, a Mul, as in a GRU's candidate
};

/// Empty if `value` is not such a sum. The work does not grow with the graph.
std::optional<Affine> affine_form(const Fact& value);

}  // namespace nestrnn::internal::onnx::recurrences
