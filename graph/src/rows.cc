#include "graph/src/rows.h"

#include <algorithm>

#include "graph/src/passes/passes.h"
#include "nestrnn/core/ops.h"

namespace nestrnn::internal::graph {
namespace {

// A program without its reshapes and broadcasts, which a batch of one may not need.
struct Skeleton {
  explicit Skeleton(const Program& whole) : program(whole), numbers(whole.values.size(), -1) {
    int64_t next = 0;
    for (const ValueId input : program.inputs) numbers[input] = next++;
    for (const Instruction& instruction : program.instructions) {
      if (instruction.is<primitive::Reshape, primitive::Broadcast>()) {
        numbers[instruction.outputs[0]] = numbers[instruction.inputs[0]];
        continue;
      }
      instructions.push_back(&instruction);
      for (const ValueId output : instruction.outputs) numbers[output] = next++;
    }
  }

  const Program& program;
  std::vector<const Instruction*> instructions;
  std::vector<int64_t> numbers;  // for each value, in the order in which they are computed
};

// Whether `many` equals `one`, broadcast along its axes of size 1.
bool repeats_constant(const Tensor& many, const Tensor& one) {
  if (many.is(one)) return true;
  const Shape own = one.rank() + 1 == many.rank() ? one.shape().with_axis(0, 1) : one.shape();
  const auto fits = [](int64_t all, int64_t size) { return size == all || size == 1; };
  return many.dtype() == one.dtype() && std::ranges::equal(many.shape(), own, fits) &&
         reduce_all(equal(many, one)).item<bool>();
}

}  // namespace

bool repeats_program(const Program& batch, const Program& row, int64_t rows) {
  const Skeleton many(batch);
  const Skeleton one(row);
  const auto same_source = [&](ValueId a, ValueId b) {
    if (a == kNoValue || b == kNoValue) return a == b;
    if (batch.is_constant(a) && row.is_constant(b))
      return repeats_constant(batch.values[a].constant, row.values[b].constant);
    return many.numbers[a] == one.numbers[b];
  };
  const auto same_size = [&](ValueId a, ValueId b) {
    return batch.values[a].dtype == row.values[b].dtype &&
           batch.values[a].size() == rows * row.values[b].size();
  };
  const auto same_instruction = [&](const Instruction* a, const Instruction* b) {
    const std::optional<std::string> key = operation_key(*a);
    return key && key == operation_key(*b) &&
           std::ranges::equal(a->inputs, b->inputs, same_source) &&
           std::ranges::equal(a->outputs, b->outputs, same_size);
  };
  return std::ranges::equal(many.instructions, one.instructions, same_instruction) &&
         std::ranges::equal(batch.outputs, row.outputs, same_source) &&
         std::ranges::equal(batch.outputs, row.outputs, same_size);
}

}  // namespace nestrnn::internal::graph
