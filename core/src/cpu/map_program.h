// The loops that make one block of a `FusedMap`, with their operands.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "core/src/cpu/map_blocks.h"
#include "core/src/cpu/map_loops.h"

namespace nestrnn::internal {

inline constexpr size_t kMaxMapValues = FusedMap::kMostInputs + FusedMap::kMaxSteps;

/// The operands and the result are slot indices: the inputs, and then the temporaries.
struct MapInstruction {
  MapLoop loop;
  LoopArguments arguments;
  std::array<uint8_t, 3> operands{};
  uint8_t result = 0;
  std::array<int32_t, 2> tables{-1, -1};  // where its offsets start in those of the program
};

struct MapProgram {
  std::vector<MapInstruction> instructions;  // the last writes the result
  std::vector<int32_t> offsets;              // the instructions point into this
  double block_cycles = 0;
};

/// The most temporaries that the steps need at once, whatever the layout of the inputs.
int max_temporaries(size_t inputs, std::span<const MapStep> steps);

MapProgram assemble(const MapLoops& loops, const MapBlocks& blocks, size_t inputs,
                    std::span<const MapStep> steps);

}  // namespace nestrnn::internal
