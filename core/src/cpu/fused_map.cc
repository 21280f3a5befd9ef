#include "core/internal/fused_map.h"

#include <algorithm>
#include <array>
#include <bit>
#include <optional>

#include "core/internal/lanes.h"
#include "core/src/cpu/map_blocks.h"
#include "core/src/cpu/map_loops.h"

namespace nestrnn::internal {
namespace {

constexpr int64_t kLargestBlock = 1024;
constexpr int64_t kScratchFloats = 6 * (kLargestBlock + kSlackFloats);
constexpr size_t kMostValues = FusedMap::kMostInputs + FusedMap::kMostSteps;

// A loop's operands are slots: the inputs, then the temporaries.
struct Instruction {
  MapLoop loop;
  LoopArguments arguments;
  std::array<uint8_t, 3> operands{};
  uint8_t result = 0;
  std::array<int32_t, 2> tables{-1, -1};  // where its offsets start, while the tables may move
};

struct Program {
  std::vector<Instruction> instructions;  // the last writes the result
  std::vector<int32_t> offsets;
  double block_cycles = 0;
};

// For 16 floats.
double step_cycles(const MapStep& step) {
  if (const auto* op = std::get_if<BinaryOp>(&step.function)) {
    if (*op == BinaryOp::pow) return 90;
    return *op == BinaryOp::divide ? 6 : 2;
  }
  const auto* function = std::get_if<Unary>(&step.function);
  if (function == nullptr) return 3;
  switch (function->op) {
    case UnaryOp::negative:
    case UnaryOp::abs:
    case UnaryOp::linear:
    case UnaryOp::relu:
    case UnaryOp::hard_sigmoid: return 2;
    case UnaryOp::sqrt:
    case UnaryOp::softsign: return 8;
    case UnaryOp::erf:
    case UnaryOp::softplus: return 30;
    default: return 16;
  }
}

// The last step that reads each value.
using LastUses = std::array<size_t, kMostValues>;

LastUses last_uses(std::span<const MapStep> steps) {
  LastUses last{};
  for (size_t i = 0; i < steps.size(); ++i) {
    for (const int value : steps[i].operands) last[value] = i;
  }
  return last;
}

uint64_t bit(size_t index) { return uint64_t{1} << index; }

// The floats that each temporary may take, even if every input needs one.
int64_t temporary_floats(size_t inputs, std::span<const MapStep> steps, const LastUses& last) {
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
  return std::min(kLargestBlock + kSlackFloats, kScratchFloats / most / kSlackFloats * kSlackFloats);
}

// Chooses each step's loop, and gives values their slots.
class Assembler {
 public:
  Assembler(const MapLoops& loops, const MapBlocks& blocks, size_t inputs, Program& program)
      : loops_(loops), blocks_(blocks), inputs_(inputs), program_(program) {
    tables_.fill(-1);
    for (size_t i = 0; i < inputs; ++i) slots_[i] = static_cast<uint8_t>(i);
  }

  // Copies an input's block to a temporary, which then stands for it.
  void gather(size_t input) {
    BlockRows rows = blocks_.rows(input);
    if (rows.stride != 0 && rows.stride != 1 && rows.width < 16) rows = {1, 1};
    Instruction copy{loops_.gather(rows.width, rows.stride), {}};
    copy.arguments.width = static_cast<int32_t>(rows.width);
    copy.arguments.stride = static_cast<int32_t>(rows.stride);
    copy.tables[0] = append_table(input, rows.width);
    copy.operands[0] = slots_[input];
    const auto width = static_cast<double>(rows.width);
    const bool strided = rows.stride != 0 && rows.stride != 1;
    emit(copy, input, strided ? 16 : 2 + 16 / width);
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

    Instruction instruction{loops_.step(step, access[0], access[1]), {}};
    if (const auto* function = std::get_if<Unary>(&step.function))
      instruction.arguments.slope = static_cast<float>(function->slope);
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
  // How a loop can read the value where it lies, if it can.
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

  // The offsets of a value's vectors. All dense values share theirs.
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

  void emit(Instruction instruction, size_t value, double cycles_for_16) {
    const int temporary = std::countr_one(busy_);
    busy_ |= bit(temporary);
    instruction.result = slots_[value] = static_cast<uint8_t>(inputs_ + temporary);
    program_.instructions.push_back(instruction);
    program_.block_cycles += 10 + cycles_for_16 * static_cast<double>(blocks_.size()) / 16;
  }

  const MapLoops& loops_;
  const MapBlocks& blocks_;
  size_t inputs_;
  Program& program_;
  std::array<uint8_t, kMostValues> slots_{};
  std::array<int32_t, FusedMap::kMostInputs> tables_{};
  int32_t dense_table_ = -1;
  uint64_t busy_ = 0;  // a bit for each temporary
};

}  // namespace

struct FusedMap::Schedule {
  Program program;
  size_t inputs = 0;
  int64_t temporary_floats = 0;
  int64_t block = 0;
  int64_t last_block = 0;  // of each sweep of the first loop
  int64_t blocks = 1;
  std::array<int64_t, MapBlocks::kMostAxes> trips{};
  /// [loops, inputs]: how far each input moves when a loop advances and those inside it restart.
  std::vector<int64_t> moves;
};

FusedMap::FusedMap(std::span<const int64_t> sizes, std::span<const std::vector<int64_t>> strides,
                   std::span<const MapStep> steps) {
  const auto schedule = std::make_shared<Schedule>();
  const size_t inputs = schedule->inputs = strides.size();
  const MapLoops loops = map_loops();
  const LastUses last = last_uses(steps);
  schedule->temporary_floats = temporary_floats(inputs, steps, last);
  const MapBlocks blocks(sizes, strides, schedule->temporary_floats - kSlackFloats,
                         loops.vector_floats);

  Program& program = schedule->program;
  program.instructions.reserve(steps.size() + 1);
  Assembler assembler(loops, blocks, inputs, program);
  if (steps.empty()) assembler.gather(0);
  for (size_t i = 0; i < steps.size(); ++i) assembler.step(steps[i], i, last);
  for (Instruction& instruction : program.instructions) {
    for (size_t i = 0; i < 2; ++i) {
      if (instruction.tables[i] >= 0)
        instruction.arguments.offsets[i] = program.offsets.data() + instruction.tables[i];
    }
  }

  schedule->block = blocks.size();
  schedule->last_block = blocks.last_size();
  for (int loop = 0; loop < blocks.loops(); ++loop)
    schedule->blocks *= schedule->trips[loop] = blocks.trips(loop);
  if (schedule->blocks > 1) {
    schedule->moves.resize(blocks.loops() * inputs);
    for (size_t i = 0; i < inputs; ++i) {
      int64_t travelled = 0;
      for (int loop = 0; loop < blocks.loops(); ++loop) {
        schedule->moves[loop * inputs + i] = blocks.stride(loop, i) - travelled;
        travelled += blocks.stride(loop, i) * (blocks.trips(loop) - 1);
      }
    }
  }
  schedule_ = schedule;
}

void FusedMap::run(const float* const* inputs, float* out) const {
  const Schedule& schedule = *schedule_;
  const size_t input_count = schedule.inputs;
  alignas(64) float scratch[kScratchFloats];
  const float* slots[kMostInputs + kMostValues];
  for (size_t i = 0; i < input_count; ++i) slots[i] = inputs[i];
  const Instruction* const last = &schedule.program.instructions.back();

  std::array<int64_t, MapBlocks::kMostAxes> index{};
  for (int64_t left = schedule.blocks;;) {
    const int64_t count = index[0] + 1 == schedule.trips[0] ? schedule.last_block : schedule.block;
    for (const Instruction* at = schedule.program.instructions.data();; ++at) {
      float* result =
          at == last ? out : scratch + (at->result - input_count) * schedule.temporary_floats;
      const auto [a, b, c] = at->operands;
      at->loop(at->arguments, slots[a], slots[b], slots[c], result, count);
      if (at == last) break;
      slots[at->result] = result;
    }
    if (--left == 0) return;
    out += count;
    size_t loop = 0;
    while (++index[loop] == schedule.trips[loop]) index[loop++] = 0;
    for (size_t i = 0; i < input_count; ++i) slots[i] += schedule.moves[loop * input_count + i];
  }
}

double FusedMap::cycles() const {
  const Schedule& schedule = *schedule_;
  const auto sweep = static_cast<double>(schedule.trips[0]);
  const double last = static_cast<double>(schedule.last_block) / static_cast<double>(schedule.block);
  const double blocks = static_cast<double>(schedule.blocks) * (sweep - 1 + last) / sweep;
  return 20 + blocks * schedule.program.block_cycles;
}

}  // namespace nestrnn::internal
