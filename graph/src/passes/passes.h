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

/// Its kind and attributes, to compare. Empty for the kinds that no public op records.
std::optional<std::string> operation_key(const Instruction& instruction);

/// Computes once what is computed twice, such as the part of an unrolled loop that never changes.
void eliminate_common_subexpressions(Program& program);

/// Turns each product with a constant matrix into a Linear.
void pack_constants(Program& program);

/// Where one layer is applied to the steps of a sequence one by one, applies it to all at once.
void hoist_products(Program& program);

/// Gives a convolution only the lines of its input that its taps meet.
void crop_windows(Program& program);

/// Turns chains of concat, constant gather and scatter, and views of them or of `state`, into one
/// Assemble for each value that something computes with.
void collapse_movement(Program& program, std::span<const ValueId> state);

/// Turns each run of elementwise instructions into one Map.
void fuse_elementwise(Program& program);

/// Leaves in place the state that only shifts, and loads only the elements that are read. The last
/// `state` inputs and outputs are pairs. The program then takes and gives just the ports' ranges.
Ports trim_ports(Program& program, size_t state);
Ports whole_ports(const Program& program);

/// All of them in order, on the branches too.
Ports optimize(Program& program, size_t state);

}  // namespace nestrnn::internal::graph
