#include <algorithm>
#include <ranges>

#include "graph/src/passes/passes.h"

namespace nestrnn::internal::graph {
namespace {

// Eager ops refuse a bad index even where only the result's shape is used, and so must a plan.
bool may_fail(const Program& program, const Instruction& instruction) {
  if (instruction.is<Branch, Region>()) return true;
  const auto* binary = instruction.as<primitive::Binary>();
  const bool divides = binary != nullptr &&
                       is_integer(program.values[instruction.inputs[0]].dtype) &&
                       (binary->op == BinaryOp::divide || binary->op == BinaryOp::mod);
  if (!divides && !instruction.is<primitive::Gather, primitive::Scatter, Recurrent>()) return false;
  // The divisor, the indices or the lengths.
  return instruction.inputs[1] != kNoValue && !program.is_constant(instruction.inputs[1]);
}

}  // namespace

void eliminate_dead_code(Program& program) {
  std::vector<bool> is_live(program.values.size());
  for (const ValueId output : program.outputs) is_live[output] = true;
  const auto is_needed = [&](ValueId value) {
    return is_live[value] && !program.is_constant(value);
  };

  std::vector<Instruction> kept;
  for (Instruction& instruction : program.instructions | std::views::reverse) {
    if (std::ranges::none_of(instruction.outputs, is_needed) && !may_fail(program, instruction))
      continue;
    for (const ValueId input : instruction.inputs) {
      if (input != kNoValue) is_live[input] = true;
    }
    kept.push_back(std::move(instruction));
  }
  std::ranges::reverse(kept);
  program.instructions = std::move(kept);
}

}  // namespace nestrnn::internal::graph
