#include "graph/src/lowering/lower.h"

#include "core/internal/budgets.h"
#include "core/internal/check.h"

namespace nestrnn::internal::graph {

std::string kernel_name(std::string_view name, const View& result) {
  return fmt::format("{} {}", name, result.spec());
}

Schedule lower_program(const Program& program, int64_t lanes, ConstantCopies& constants) {
  Builder builder(lanes, constants);
  Views views(program.values.size());
  for (size_t i = 0; i < views.size(); ++i) {
    if (program.values[i].constant.defined()) views[i] = View::of(program.values[i].constant);
  }
  Views inputs;
  for (const ValueId id : program.inputs) {
    inputs.push_back(id == kNoValue
                         ? builder.allocate_scratch(0)
                         : builder.allocate(program.values[id].dtype, program.values[id].shape));
    if (id != kNoValue && !program.is_constant(id)) views[id] = inputs.back();
  }

  const std::vector<int32_t> uses = program.use_counts();
  std::vector<bool> is_scattered(views.size());
  for (const Instruction& instruction : program.instructions) {
    Deadline::check();
    Views in;
    for (const ValueId id : instruction.inputs) in.push_back(id == kNoValue ? View() : views[id]);
    std::vector<TensorSpec> results;
    results.reserve(instruction.outputs.size());
    for (const ValueId id : instruction.outputs) results.push_back(program.values[id].spec());
    const ValueId first = instruction.inputs[0];
    const Site site{builder, in, results,
                    first != kNoValue && is_scattered[first] && uses[first] == 1};

    builder.set_nodes(instruction.nodes);
    const Views out =
        std::visit([&](const auto& op) { return Views{lower(op, site)}; }, instruction.operation);
    for (size_t i = 0; const ValueId id : instruction.outputs) {
      if (!program.is_constant(id)) views[id] = out[i];
      is_scattered[id] = instruction.is<primitive::Scatter>();
      ++i;
    }
  }

  builder.set_nodes({});
  Views outputs;
  for (const ValueId id : program.outputs) outputs.push_back(row_major(builder, views[id]));
  return builder.finish(inputs, outputs);
}

}  // namespace nestrnn::internal::graph
