// An instruction joins the group of its readers if they are all in one, and its result has their
// shape. So each group has one result, and nothing is computed twice.
#include <algorithm>
#include <optional>

#include "graph/src/passes/passes.h"

namespace nestrnn::internal::graph {
namespace {

using StepFunction = decltype(MapStep::function);

// Inside a Map, a bool is the float 0 or 1.
std::optional<StepFunction> function_of(const Program& program, const Instruction& instruction) {
  if (instruction.outputs.size() != 1) return std::nullopt;
  const auto has_other_dtype = [&](ValueId value) {
    if (value == kNoValue) return true;
    const DType dtype = program.values[value].dtype;
    return dtype != DType::float32 && dtype != DType::boolean;
  };
  if (std::ranges::any_of(instruction.inputs, has_other_dtype)) return std::nullopt;
  if (const auto* unary = instruction.as<primitive::Unary>()) return unary->function;
  if (const auto* binary = instruction.as<primitive::Binary>())
    return FusedMap::supports(binary->op) ? std::optional<StepFunction>(binary->op) : std::nullopt;
  if (instruction.is<primitive::Select>()) return MapStep::Select{};
  if (instruction.is<primitive::Cast>() &&
      program.values[instruction.outputs[0]].dtype == DType::float32)
    return Unary{UnaryOp::linear};
  return std::nullopt;
}

// `members` are in order, and the last gives the result.
Instruction fused(const Program& program, std::span<const Instruction* const> members) {
  Instruction result{Map{}, {}, members.back()->outputs};
  const auto step_that_makes = [&](ValueId value) {
    const auto makes = [&](const Instruction* member) { return member->outputs[0] == value; };
    return std::ranges::find_if(members, makes) - members.begin();
  };
  for (const Instruction* member : members) {
    result.add_nodes(member->nodes);
    for (const ValueId input : member->inputs) {
      if (step_that_makes(input) == std::ssize(members) &&
          std::ranges::count(result.inputs, input) == 0)
        result.inputs.push_back(input);
    }
  }
  Map map;
  for (const Instruction* member : members) {
    MapStep step{function_of(program, *member).value_or(Unary()), {}};
    for (const ValueId input : member->inputs) {
      const auto index = std::ranges::find(result.inputs, input) - result.inputs.begin();
      const bool is_inside = index == std::ssize(result.inputs);
      step.operands.push_back(static_cast<int>(index + (is_inside ? step_that_makes(input) : 0)));
    }
    map.steps.push_back(std::move(step));
  }
  result.operation = std::move(map);
  return result;
}

}  // namespace

void fuse_elementwise(Program& program) {
  constexpr int64_t kUnread = -1;
  constexpr int64_t kMixed = -2;
  std::vector<Instruction>& all = program.instructions;
  // A group is known by the index of its last instruction.
  std::vector<int64_t> read_by(program.values.size(), kUnread);
  for (const ValueId output : program.outputs) read_by[output] = kMixed;
  std::vector<std::vector<const Instruction*>> groups(all.size());
  std::vector<bool> is_fused(all.size());

  for (int64_t i = std::ssize(all) - 1; i >= 0; --i) {
    int64_t group = kMixed;
    if (function_of(program, all[i])) {
      group = read_by[all[i].outputs[0]];
      if (group < 0 || groups[group].size() == FusedMap::kMaxSteps ||
          program.values[all[i].outputs[0]].size() != program.values[all[group].outputs[0]].size())
        group = i;
      groups[group].push_back(&all[i]);
      is_fused[i] = true;
    }
    for (const ValueId input : all[i].inputs) {
      if (input == kNoValue) continue;
      read_by[input] = read_by[input] == kUnread || read_by[input] == group ? group : kMixed;
    }
  }

  std::vector<Instruction> result;
  for (size_t i = 0; i < all.size(); ++i) {
    std::ranges::reverse(groups[i]);
    if (!groups[i].empty()) result.push_back(fused(program, groups[i]));
    if (!is_fused[i]) result.push_back(std::move(all[i]));
  }
  all = std::move(result);
}

}  // namespace nestrnn::internal::graph
