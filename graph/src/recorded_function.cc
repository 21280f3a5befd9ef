#include "graph/internal/recorded_function.h"

#include <algorithm>

#include "core/internal/check.h"
#include "core/internal/flush_denormals.h"
#include "core/internal/log.h"
#include "core/internal/row_ops.h"
#include "graph/src/passes/passes.h"
#include "graph/src/recorder.h"
#include "graph/src/rows.h"
#include "nestrnn/core/layout.h"

namespace nestrnn::internal::graph {
namespace {

// Longer blocks would take longer to compile, and gain little.
constexpr int64_t kMaxUnrolledInstructions = 2048;

// Passes change a branch's programs in place, so each plan needs its own.
Operation with_own_branches(Operation operation) {
  if (auto* branch = std::get_if<Branch>(&operation)) {
    for (Branch::Side& side : branch->sides) {
      if (side.program == nullptr) continue;
      side.program = std::make_shared<Program>(*side.program);
      for (Instruction& inner : side.program->instructions)
        inner.operation = with_own_branches(inner.operation);
    }
  }
  return operation;
}

// Adds the program's instructions to the recording that `in` belongs to.
Results replay(const Program& program, Inputs in) {
  std::vector<Tensor> tensors;
  tensors.reserve(program.values.size());
  for (const Value& value : program.values) tensors.push_back(value.constant);
  for (size_t i = 0; i < in.size(); ++i) {
    if (program.inputs[i] != kNoValue) tensors[program.inputs[i]] = in[i];
  }
  const auto tensors_of = [&](std::span<const ValueId> ids) {
    Results found;
    for (const ValueId id : ids) found.push_back(id == kNoValue ? Tensor() : tensors[id]);
    return found;
  };
  for (const Instruction& instruction : program.instructions) {
    const NodeScope scope(instruction.nodes[0]);
    std::vector<TensorSpec> specs;
    specs.reserve(instruction.outputs.size());
    for (const ValueId id : instruction.outputs) specs.push_back(program.values[id].spec());
    const Results out = Recorder::of(in).add(with_own_branches(instruction.operation),
                                             tensors_of(instruction.inputs), specs);
    for (size_t i = 0; i < out.size(); ++i) tensors[instruction.outputs[i]] = out[i];
  }
  return tensors_of(program.outputs);
}

std::shared_ptr<const Plan> plan_or_null(const Function& function,
                                         std::span<const TensorSpec> inputs,
                                         const PlanOptions& options) {
  try {
    return std::make_shared<Plan>(function, inputs, options);
  } catch (const Unrecordable& error) {
    log_message(LogLevel::info, "compile: there is no plan for these shapes: {}", error.what());
    return nullptr;
  }
}

}  // namespace

RecordedFunction::RecordedFunction(const Function& function, std::span<const TensorSpec> inputs,
                                   Device device)
    : inputs_(inputs.begin(), inputs.end()) {
  const FlushDenormals flush;
  const TransformScope transforming;  // so that nested compiled functions are recorded too
  const NodeScope scope("compiled code");
  program_ = std::make_shared<Program>(record(function, inputs, device));
}

std::shared_ptr<const Plan> RecordedFunction::plan(PlanOptions options) const {
  options.device = program_->device;
  return plan_or_null([&](Inputs in) { return replay(*program_, in); }, inputs_, options);
}

StepPlans RecordedFunction::step_plans(size_t state) const {
  Program program = *program_;
  pack_constants(program);
  RecordedFunction packed = *this;
  packed.program_ = std::make_shared<Program>(program);
  StepPlans plans{packed.plan({state, true})};
  // A state that becomes a constant would give the next step instructions with nothing to compute.
  const auto is_constant = [&](ValueId value) { return program.is_constant(value); };
  if (plans.step == nullptr || !program.device.is_cpu() ||
      std::ranges::any_of(std::span(program.outputs).last(state), is_constant))
    return plans;
  for (size_t i = 0; const int64_t steps : StepPlans::kBlockSteps) {
    if (steps * std::ssize(program.instructions) <= kMaxUnrolledInstructions)
      plans.blocks[i] = packed.unrolled_plan(steps, state);
    ++i;
  }
  return plans;
}

bool RecordedFunction::is_row_of(const RecordedFunction& batch, int64_t rows) const {
  return rows_are_independent(*batch.program_) && repeats_program(*batch.program_, *program_, rows);
}

std::shared_ptr<const Plan> RecordedFunction::unrolled_plan(int64_t steps, size_t state) const {
  const size_t leaves = inputs_.size() - state;
  std::vector<TensorSpec> specs;
  for (int64_t t = 0; t < steps; ++t)
    specs.insert(specs.end(), inputs_.begin(), inputs_.end() - static_cast<ptrdiff_t>(state));
  specs.insert(specs.end(), inputs_.begin() + static_cast<ptrdiff_t>(leaves), inputs_.end());

  const auto function = [&](Inputs in) {
    // Each step reads a slice of one sequence, so that a matmul of the input can be hoisted.
    std::vector<Tensor> sequences;
    for (size_t leaf = 0; leaf < leaves; ++leaf) {
      std::vector<Tensor> parts(steps);
      for (int64_t t = 0; t < steps; ++t) parts[t] = in[t * leaves + leaf];
      sequences.push_back(stack(parts));
    }
    Results results;
    std::vector<Tensor> arguments(in.end() - std::ssize(inputs_), in.end());
    for (int64_t t = 0; t < steps; ++t) {
      for (size_t leaf = 0; leaf < leaves; ++leaf)
        arguments[leaf] = index_along(sequences[leaf], 0, t);
      const Results out = replay(*program_, arguments);
      const auto next_state = out.end() - static_cast<ptrdiff_t>(state);
      std::copy(next_state, out.end(), arguments.begin() + static_cast<ptrdiff_t>(leaves));
      results.insert(results.end(), out.begin(), t + 1 < steps ? next_state : out.end());
    }
    return results;
  };
  return plan_or_null(function, specs, {.has_streams = true});
}

}  // namespace nestrnn::internal::graph
