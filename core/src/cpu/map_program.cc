#include "core/src/cpu/map_program.h"

#include <algorithm>
#include <bit>
#include <optional>

namespace nestrnn::internal {
namespace {

// The cycles that a step takes for 16 floats, on Zen 4.
double step_cycles(const MapStep& step) {
  if (const auto* op = std::get_if<BinaryOp>(&step.function)) {
    if (*op == BinaryOp::pow) return 120;
    return *op == BinaryOp::divide ? 6 : 2;
  }
  const auto* function = std::get_if<Unary>(&step.function);
  if (function == nullptr) return 3;
  switch (function->op) {
    case UnaryOp::negative:
    case UnaryOp::abs:
    case UnaryOp::linear:
    case UnaryOp::relu:
    case UnaryOp::floor:
    case UnaryOp::round:
    case UnaryOp::hard_sigmoid: return 2;
    case UnaryOp::sqrt:
    case UnaryOp::softsign: return 8;
    case UnaryOp::sin:
    case UnaryOp::cos:
    case UnaryOp::erf:
    case UnaryOp::softplus: return 30;
    default: return function->op >= UnaryOp::tan ? 300 : 16;
  }
}

// The last step that reads each value.
using LastUses = std::array<size_t, kMaxMapValues>;

LastUses last_uses(std::span<const MapStep> steps) {
  LastUses last{};
  for (size_t i = 0; i < steps.size(); ++i) {
    for (const int value : steps[i].operands) last[value] = i;
  }
  return last;
}

uint64_t bit(size_t index) { return uint64_t{1} << index; }

// Chooses each step's loop, and gives values their slots.
class Assembler {
 public:
  Assembler(const MapLoops& loops, const MapBlocks& blocks, size_t inputs, MapProgram& program)
      : loops_(loops), blocks_(blocks), inputs_(inputs), program_(program) {
    tables_.fill(-1);
    for (size_t i = 0; i < inputs; ++i) slots_[i] = static_cast<uint8_t>(i);
  }

  // Copies an input's block to a temporary, which then stands for it.
  void gather(size_t input) {
    const BlockRows rows = blocks_.rows(input);
    const BlockRows outer = blocks_.rows(input, rows.width);
    const bool strided = rows.stride != 0 && rows.stride != 1;
    MapInstruction copy{};
    LoopArguments& arguments = copy.arguments;
    int64_t width = rows.width;
    double cycles = 0;
    if (!strided && shuffles(rows, outer)) {
      width *= outer.width;
      copy.loop = loops_.shuffle;
      arguments.group_shift =
          static_cast<uint8_t>(std::countr_zero(static_cast<uint64_t>(rows.width)));
      arguments.group_stride = static_cast<uint8_t>(outer.stride);
      arguments.stride = static_cast<int32_t>(rows.stride);
      cycles = 3;
    } else if (strided && width < 16) {
      width = 1;
      copy.loop = loops_.gather(1, 1);
      cycles = 18;
    } else {
      copy.loop = loops_.gather(width, rows.stride);
      arguments.stride = static_cast<int32_t>(rows.stride);
      cycles = strided ? 16 : 2 + 16 / static_cast<double>(width);
    }
    arguments.width = static_cast<int32_t>(width);
    copy.tables[0] = append_table(input, width);
    copy.operands[0] = slots_[input];
    emit(copy, input, cycles);
  }

  void step(const MapStep& step, size_t index, const LastUses& last) {
    const bool binary = std::holds_alternative<BinaryOp>(step.function);
    std::array<Access, 3> access{};
    for (size_t i = 0; i < step.operands.size(); ++i) {
      const size_t value = step.operands[i];
      const std::optional<Access> direct = direct_access(value);
      const bool second_splat = i == 1 && access[0] == Access::splat && direct == Access::splat;
      if (direct == Access::dense || (binary && direct && !second_splat)) {
        access[i] = direct.value_or(Access::dense);
      } else {
        gather(value);
      }
    }
    if (binary && slots_[step.operands[0]] >= inputs_) access[0] = Access::dense;

    MapInstruction instruction{loops_.step(step, access[0], access[1]), {}};
    if (const auto* function = std::get_if<Unary>(&step.function)) {
      instruction.arguments.op = function->op;
      instruction.arguments.slope = static_cast<float>(function->slope);
    }
    if (access[0] != Access::dense || access[1] != Access::dense) {
      for (size_t i = 0; i < 2; ++i) instruction.tables[i] = table(step.operands[i], access[i]);
    }
    for (size_t i = 0; i < step.operands.size(); ++i) {
      const size_t value = step.operands[i];
      instruction.operands[i] = slots_[value];
      if (last[value] == index && slots_[value] >= inputs_) busy_ &= ~bit(slots_[value] - inputs_);
    }
    emit(instruction, inputs_ + index, step_cycles(step));
  }

 private:
  // Whether a vector holds several of these rows, and one load reaches them all: as for a constant
  // over 4 lanes, or 4 lanes over an axis.
  bool shuffles(BlockRows rows, BlockRows outer) const {
    const int64_t vector = loops_.vector_floats;
    return rows.width < vector && vector % rows.width == 0 && rows.width * outer.width >= vector &&
           outer.stride >= 0 && outer.stride <= rows.width;
  }

  // How a loop can read the value without a gather, if it can.
  std::optional<Access> direct_access(size_t value) const {
    if (slots_[value] >= inputs_) return Access::dense;
    const auto [width, stride] = blocks_.rows(value);
    const bool whole = width == blocks_.size();
    if (!whole && width % loops_.vector_floats != 0) return std::nullopt;
    if (stride == 1) return whole ? Access::dense : Access::indexed;
    return stride == 0 ? std::optional(Access::splat) : std::nullopt;
  }

  int32_t append_table(size_t input, int64_t width) {
    const auto start = static_cast<int32_t>(program_.offsets.size());
    blocks_.append_offsets(input, width, program_.offsets);
    return start;
  }

  // The offsets of a value's vectors. All dense values share one table.
  int32_t table(size_t value, Access access) {
    if (access != Access::dense) {
      if (tables_[value] < 0) tables_[value] = append_table(value, loops_.vector_floats);
      return tables_[value];
    }
    if (dense_table_ < 0) {
      dense_table_ = static_cast<int32_t>(program_.offsets.size());
      for (int64_t i = 0; i < blocks_.size(); i += loops_.vector_floats)
        program_.offsets.push_back(static_cast<int32_t>(i));
    }
    return dense_table_;
  }

  void emit(MapInstruction instruction, size_t value, double cycles_for_16) {
    const int temporary = std::countr_one(busy_);
    busy_ |= bit(temporary);
    instruction.result = slots_[value] = static_cast<uint8_t>(inputs_ + temporary);
    program_.instructions.push_back(instruction);
    program_.block_cycles += 10 + cycles_for_16 * static_cast<double>(blocks_.size()) / 16;
  }

  const MapLoops& loops_;
  const MapBlocks& blocks_;
  size_t inputs_;
  MapProgram& program_;
  std::array<uint8_t, kMaxMapValues> slots_{};
  std::array<int32_t, FusedMap::kMostInputs> tables_{};
  int32_t dense_table_ = -1;
  uint64_t busy_ = 0;  // a bit for each temporary
};

}  // namespace

int max_temporaries(size_t inputs, std::span<const MapStep> steps) {
  const LastUses last = last_uses(steps);
  uint64_t live = 0;
  int most = 1;
  for (size_t i = 0; i < steps.size(); ++i) {
    for (const int value : steps[i].operands) live |= bit(value);
    most = std::max(most, std::popcount(live));
    for (const int value : steps[i].operands) {
      if (last[value] == i) live &= ~bit(value);
    }
    live |= bit(inputs + i);
    most = std::max(most, std::popcount(live));
  }
  return most;
}

MapProgram assemble(const MapLoops& loops, const MapBlocks& blocks, size_t inputs,
                    std::span<const MapStep> steps) {
  const LastUses last = last_uses(steps);
  MapProgram program;
  program.instructions.reserve(steps.size() + 1);
  Assembler assembler(loops, blocks, inputs, program);
  if (steps.empty()) assembler.gather(0);
  for (size_t i = 0; i < steps.size(); ++i) assembler.step(steps[i], i, last);
  for (MapInstruction& instruction : program.instructions) {
    for (size_t i = 0; i < 2; ++i) {
      if (instruction.tables[i] >= 0)
        instruction.arguments.offsets[i] = program.offsets.data() + instruction.tables[i];
    }
  }
  return program;
}

}  // namespace nestrnn::internal
