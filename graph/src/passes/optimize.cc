#include "graph/src/passes/passes.h"

namespace nestrnn::internal::graph {
namespace {

// It recurses on the nesting of branches alone, which a model's limits bound.
void simplify(Program& program, std::span<const ValueId> state) {
  eliminate_common_subexpressions(program);
  pack_constants(program);
  hoist_matmuls(program);
  crop_windows(program);
  eliminate_dead_code(program);
  collapse_movement(program, state);
  eliminate_dead_code(program);
  fuse_elementwise(program);
  for (const Instruction& instruction : program.instructions) {
    const auto* branch = instruction.as<Branch>();
    if (branch == nullptr) continue;
    for (const Branch::Side& side : branch->sides) {
      if (side.program != nullptr) simplify(*side.program, {});
    }
  }
}

}  // namespace

Ports optimize(Program& program, size_t state) {
  simplify(program, std::span(program.inputs).last(state));
  // A GPU moves each stream's whole state, in one kernel.
  return program.device.is_cpu() ? trim_ports(program, state) : whole_ports(program);
}

}  // namespace nestrnn::internal::graph
