#include <map>
#include <optional>
#include <tuple>

#include "graph/src/passes/passes.h"

namespace nestrnn::internal::graph {
namespace {

// A layer's input that is one index of `sequence` along an axis before the last.
struct StepOf {
  const PackedLinear* layer;
  ValueId sequence;
  primitive::Slice slice;

  auto key() const { return std::tuple(layer, sequence, slice.axis); }
};

std::optional<StepOf> step_of(const Program& program, const std::vector<int32_t>& producers,
                              const Instruction& instruction) {
  const auto* linear = instruction.as<primitive::Linear>();
  if (linear == nullptr) return std::nullopt;
  const auto source_of = [&](const Instruction& reader) {
    const int32_t index = producers[reader.inputs[0]];
    return index < 0 ? nullptr : &program.instructions[index];
  };
  const Instruction* source = source_of(instruction);
  // Exporters put a few squeezes and unsqueezes between the Slice and the Linear.
  for (int hops = 0; hops < 4 && source != nullptr && source->is<primitive::Reshape>(); ++hops)
    source = source_of(*source);
  if (source == nullptr || !source->is<primitive::Slice>()) return std::nullopt;
  const auto& slice = *source->as<primitive::Slice>();
  const Shape& step = program.values[source->outputs[0]].shape;
  if (slice.axis == step.rank() - 1 || step[slice.axis] != 1 ||
      step[-1] != program.values[instruction.inputs[0]].shape[-1])
    return std::nullopt;
  return StepOf{linear->weights.get(), source->inputs[0], slice};
}

}  // namespace

void hoist_matmuls(Program& program) {
  struct Group {
    int64_t steps = 0;
    ValueId product = kNoValue;
  };
  const std::vector<int32_t> producers = program.producers();
  std::vector<std::optional<StepOf>> steps;
  std::map<std::tuple<const PackedLinear*, ValueId, int>, Group> groups;
  for (const Instruction& instruction : program.instructions) {
    const auto& step = steps.emplace_back(step_of(program, producers, instruction));
    if (step) ++groups[step->key()].steps;
  }

  std::vector<Instruction> result;
  for (size_t i = 0; Instruction & instruction : program.instructions) {
    const std::optional<StepOf>& step = steps[i++];
    Shape shape = step ? program.values[step->sequence].shape : Shape();
    if (!step || groups[step->key()].steps < shape[step->slice.axis]) {
      result.push_back(std::move(instruction));
      continue;
    }
    shape[-1] = program.values[instruction.outputs[0]].shape[-1];
    ValueId& product = groups[step->key()].product;
    if (product == kNoValue) {
      product = program.add_value(DType::float32, shape);
      result.push_back({instruction.operation, {step->sequence}, {product}, instruction.nodes});
    }
    shape[step->slice.axis] = 1;
    const ValueId part = program.add_value(DType::float32, shape);
    result.push_back({step->slice, {product}, {part}, instruction.nodes});
    result.push_back({primitive::Reshape{}, {part}, instruction.outputs, instruction.nodes});
  }
  program.instructions = std::move(result);
}

}  // namespace nestrnn::internal::graph
