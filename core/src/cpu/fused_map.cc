#include "core/internal/fused_map.h"

#include <algorithm>
#include <array>

#include "core/internal/lanes.h"
#include "core/src/cpu/map_program.h"

namespace nestrnn::internal {
namespace {

// The temporaries lie on the stack. A map that needs many of them uses smaller blocks.
constexpr int64_t kMaxBlockFloats = 1024;
constexpr int64_t kScratchFloats = 6 * (kMaxBlockFloats + kSlackFloats);

}  // namespace

struct FusedMap::Schedule {
  MapProgram program;
  size_t inputs = 0;
  int64_t temporary_floats = 0;
  int64_t block = 0;
  int64_t last_block = 0;  // of each sweep of the first loop
  int64_t blocks = 1;
  std::array<int64_t, MapBlocks::kMaxAxes> trips{};
  /// [loops, inputs]: how far each input moves when a loop advances and those inside it restart.
  std::vector<int64_t> moves;
};

FusedMap::FusedMap(std::span<const int64_t> sizes, std::span<const std::vector<int64_t>> strides,
                   std::span<const MapStep> steps) {
  const auto schedule = std::make_shared<Schedule>();
  const size_t inputs = schedule->inputs = strides.size();
  const MapLoops loops = map_loops();
  const int64_t share = kScratchFloats / max_temporaries(inputs, steps);
  schedule->temporary_floats =
      std::min(kMaxBlockFloats + kSlackFloats, share - share % kSlackFloats);
  const MapBlocks blocks(sizes, strides, schedule->temporary_floats - kSlackFloats,
                         loops.vector_floats);

  schedule->program = assemble(loops, blocks, inputs, steps);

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
  const float* slots[kMostInputs + kMaxMapValues];
  for (size_t i = 0; i < input_count; ++i) slots[i] = inputs[i];
  const MapInstruction* const last = &schedule.program.instructions.back();

  std::array<int64_t, MapBlocks::kMaxAxes> index{};
  for (int64_t left = schedule.blocks;;) {
    const int64_t count = index[0] + 1 == schedule.trips[0] ? schedule.last_block : schedule.block;
    for (const MapInstruction* at = schedule.program.instructions.data();; ++at) {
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
  const double last =
      static_cast<double>(schedule.last_block) / static_cast<double>(schedule.block);
  const double blocks = static_cast<double>(schedule.blocks) * (sweep - 1 + last) / sweep;
  return 20 + blocks * schedule.program.block_cycles;
}

}  // namespace nestrnn::internal
