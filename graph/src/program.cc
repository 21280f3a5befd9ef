#include "graph/src/program.h"

#include <algorithm>

namespace nestrnn::internal::graph {

void Instruction::add_nodes(const std::vector<std::string_view>& more) {
  constexpr size_t kMaxNodes = 16;
  for (const std::string_view node : more) {
    if (nodes.size() < kMaxNodes && std::ranges::count(nodes, node) == 0) nodes.push_back(node);
  }
}

ValueId Program::add_value(DType dtype, const Shape& shape) {
  values.push_back({dtype, shape});
  return static_cast<ValueId>(values.size() - 1);
}

std::vector<int32_t> Program::producers() const {
  std::vector<int32_t> result(values.size(), -1);
  for (int32_t i = 0; const Instruction& instruction : instructions) {
    for (const ValueId output : instruction.outputs) result[output] = i;
    ++i;
  }
  return result;
}

std::vector<int32_t> Program::use_counts() const {
  std::vector<int32_t> counts(values.size());
  for (const Instruction& instruction : instructions) {
    for (const ValueId input : instruction.inputs) {
      if (input != kNoValue) ++counts[input];
    }
  }
  for (const ValueId output : outputs) ++counts[output];
  return counts;
}

}  // namespace nestrnn::internal::graph
