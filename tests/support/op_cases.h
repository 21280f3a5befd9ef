// Functions that between them use every rule for gradients and batching. Both tests go through
// them.
#pragma once

#include "support/cells.h"

namespace nestrnn::test {

struct RuleCase {
  std::string name;
  std::vector<Shape> shapes;                            // of its float arguments
  std::function<Tensors(const Tensors& args)> compute;  // in their dtype, on their device

  Tensors arguments(uint64_t seed = 1, DType dtype = DType::float64) const;

  /// A scalar that depends on every float of the result, each with a weight of its own.
  Tensor loss(const Tensors& args) const;
};

const std::vector<RuleCase>& rule_cases();

inline void PrintTo(const RuleCase& rule, std::ostream* out) { *out << rule.name; }

}  // namespace nestrnn::test
