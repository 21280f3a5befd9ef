// Each pass is a file, takes time linear in the program, and changes no bit of any result.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "graph/internal/ports.h"
#include "graph/src/program.h"

namespace nestrnn::internal::graph {

/// Drops the instructions that no output needs, unless they may report bad input.
void eliminate_dead_code(Program& program);

/// A key made of the instruction's kind and attributes. Empty for kinds that no public op records.
std::optional<std::string> operation_key(const Instruction& instruction);

/// Computes once what is computed twice, such as the part of an unrolled loop that never changes.
void eliminate_common_subexpressions(Program& program);

/// Turns each MatMul with a constant matrix into a Linear, with packed weights.
void pack_constants(Program& program);

/// Where one Linear is applied to each step of a sequence, applies it once to the whole sequence.
void hoist_matmuls(Program& program);

/// Slices a convolution's input down to the rows and columns that its taps read.
void crop_windows(Program& program);

/// Collapses chains of concat, gather and scatter with constant indices, and views of those or of
/// `state`, into one Assemble for each value that another instruction reads.
void collapse_movement(Program& program, std::span<const ValueId> state);

/// Turns each run of elementwise instructions into one Map.
void fuse_elementwise(Program& program);

/// Leaves in place the state that only shifts, and loads only the elements that are read. The last
/// `state` inputs and outputs are pairs. The program then takes and returns just the ports' ranges.
Ports trim_ports(Program& program, size_t state);
Ports whole_ports(const Program& program);

/// Runs all the passes in order, on the branches too.
Ports optimize(Program& program, size_t state);

}  // namespace nestrnn::internal::graph
