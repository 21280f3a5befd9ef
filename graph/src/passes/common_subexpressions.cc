#include <numeric>
#include <optional>
#include <string>
#include <unordered_map>

#include "graph/src/passes/passes.h"

namespace nestrnn::internal::graph {
namespace {

class Key {
 public:
  template <class... Numbers>
  void add(Numbers... numbers) {
    (text_.append(reinterpret_cast<const char*>(&numbers), sizeof(numbers)), ...);
  }
  void add_all(const auto& numbers) {
    add(static_cast<int32_t>(std::ranges::size(numbers)));
    for (const auto number : numbers) add(number);
  }
  std::string take() { return std::move(text_); }

 private:
  std::string text_;
};

// A key that is equal for instructions that give the same result.
std::optional<std::string> key_of(const Program& program, const Instruction& instruction) {
  const std::optional<std::string> operation = operation_key(instruction);
  if (!operation || instruction.outputs.size() != 1) return std::nullopt;
  const Value& result = program.values[instruction.outputs[0]];
  Key key;
  key.add(result.dtype);
  key.add_all(result.shape);
  key.add_all(instruction.inputs);
  return *operation + key.take();
}

}  // namespace

std::optional<std::string> operation_key(const Instruction& instruction) {
  namespace p = primitive;
  Key key;
  key.add(static_cast<uint8_t>(instruction.operation.index()));
  if (const auto* unary = instruction.as<p::Unary>()) {
    key.add(unary->function.op, unary->function.slope);
  } else if (const auto* binary = instruction.as<p::Binary>()) {
    key.add(binary->op);
  } else if (const auto* transpose = instruction.as<p::Transpose>()) {
    key.add_all(transpose->order);
  } else if (const auto* slice = instruction.as<p::Slice>()) {
    key.add(slice->axis, slice->begin, slice->step);
  } else if (const auto* concat = instruction.as<p::Concat>()) {
    key.add(concat->axis);
  } else if (const auto* gather = instruction.as<p::Gather>()) {
    key.add(gather->axis);
  } else if (const auto* reduce = instruction.as<p::Reduce>()) {
    key.add(reduce->op, reduce->first, reduce->last);
  } else if (const auto* linear = instruction.as<p::Linear>()) {
    key.add(reinterpret_cast<uintptr_t>(linear->weights.get()));
  } else if (const auto* layer = instruction.as<Recurrent>()) {
    key.add(reinterpret_cast<uintptr_t>(layer->kernel.get()), layer->reverse);
  } else if (const auto* cumsum = instruction.as<p::CumSum>()) {
    key.add(cumsum->axis);
  } else if (!instruction.is<p::Select, p::Cast, p::Reshape, p::Broadcast, p::MatMul, p::TopK>()) {
    return std::nullopt;
  }
  return key.take();
}

void eliminate_common_subexpressions(Program& program) {
  std::vector<ValueId> first(program.values.size());
  std::iota(first.begin(), first.end(), 0);
  std::unordered_map<std::string, ValueId> seen;
  std::vector<Instruction> kept;
  for (Instruction& instruction : program.instructions) {
    for (ValueId& input : instruction.inputs) {
      if (input != kNoValue) input = first[input];
    }
    if (std::optional<std::string> key = key_of(program, instruction)) {
      const ValueId result = instruction.outputs[0];
      first[result] = seen.try_emplace(*std::move(key), result).first->second;
      if (first[result] != result) continue;
    }
    kept.push_back(std::move(instruction));
  }
  program.instructions = std::move(kept);
  for (ValueId& output : program.outputs) output = first[output];
}

}  // namespace nestrnn::internal::graph
