#include "graph/internal/cost.h"

#include <algorithm>

#include "core/internal/budgets.h"
#include "core/internal/check.h"
#include "graph/internal/call_limits.h"
#include "graph/src/program.h"

namespace nestrnn::internal::graph {
namespace {

struct Cost {
  double bytes = 0;  // live at one time
  double operations = 0;
};

bool is_view(const Instruction& instruction) {
  return instruction
      .is<primitive::Reshape, primitive::Broadcast, primitive::Transpose, primitive::Slice>();
}

double bytes_of(const Value& value) {
  return static_cast<double>(value.size()) * static_cast<double>(size_of(value.dtype));
}

double operations_of(const Program& program, const Instruction& instruction) {
  if (is_view(instruction) || instruction.outputs.empty() || instruction.is<Region, Branch>())
    return 0;
  const Value& x = program.values[instruction.inputs[0]];
  const Value& y = program.values[instruction.outputs[0]];
  const auto size = static_cast<double>(y.size());
  if (instruction.is<primitive::MatMul, primitive::Linear>())
    return size * static_cast<double>(x.shape[-1]);
  if (const auto* op = instruction.as<primitive::Convolution>())
    return convolution_operations(*op->weights, op->windows, x.shape);
  if (const auto* op = instruction.as<primitive::MaxPool>())
    return pooling_operations(op->windows, x.shape);
  if (const auto* op = instruction.as<Recurrent>())
    return static_cast<double>(x.shape[0] * x.shape[1]) * static_cast<double>(op->weights);
  return instruction.is<primitive::Reduce, primitive::TopK>() ? static_cast<double>(x.size())
                                                              : size;
}

void check_limits(const Cost& cost, const CostLimits& limits, const Instruction& instruction) {
  const auto refuse = [&](double amount, std::string_view unit, int64_t limit,
                          std::string_view name) {
    throw TooCostly(
        ErrorCode::limit_exceeded,
        fmt::format("{}: a call would need {:.3g} {} by this node, and the limit is {} ({})",
                    instruction.nodes.back(), amount, unit, limit, name));
  };
  if (cost.bytes > static_cast<double>(limits.bytes))
    refuse(cost.bytes, "bytes", limits.bytes, "max_run_bytes");
  if (cost.operations > static_cast<double>(limits.operations))
    refuse(cost.operations, "operations", limits.operations, "max_operations");
}

// Adds the program's cost to `cost`, in the order of its instructions. A view takes no memory, but
// keeps alive the value that owns its elements.
Cost accumulate_cost(const Program& program, Cost cost, const CostLimits& limits,
                     bool includes_branches) {
  std::vector<int32_t> uses = program.use_counts();
  std::vector<ValueId> owners(program.values.size(), kNoValue);
  std::vector<bool> is_output(program.values.size());
  for (const ValueId id : program.outputs) is_output[id] = true;
  for (const Instruction& instruction : program.instructions) {
    cost.operations += operations_of(program, instruction);
    for (const ValueId id : instruction.outputs) {
      if (is_view(instruction) && !is_output[id]) {
        owners[id] = owners[instruction.inputs[0]];
        if (owners[id] != kNoValue) uses[owners[id]] += uses[id];
      } else {
        owners[id] = id;
        cost.bytes += bytes_of(program.values[id]);
      }
    }
    check_limits(cost, limits, instruction);
    if (const auto* branch = instruction.as<Branch>(); branch != nullptr && includes_branches) {
      for (const Branch::Side& side : branch->sides) {
        if (side.program != nullptr)
          cost.operations = accumulate_cost(*side.program, cost, limits, true).operations;
      }
    }
    for (const ValueId id : instruction.inputs) {
      const ValueId owner = id == kNoValue ? kNoValue : owners[id];
      if (owner != kNoValue && --uses[owner] == 0) cost.bytes -= bytes_of(program.values[owner]);
    }
  }
  return cost;
}

}  // namespace

void check_cost(const Program& program, const CostLimits& limits) {
  accumulate_cost(program, {}, limits, false);
  try {
    accumulate_cost(program, {}, limits, true);
  } catch (const TooCostly& error) {
    throw Unrecordable(error.what());
  }
}

void check_cost(const Function& function, std::span<const TensorSpec> inputs, Device device,
                const CostLimits& limits) {
  Program program;
  try {
    const MemoryBudget budget(kMaxRecordingBytes);
    program = record(function, inputs, device);
  } catch (const Unrecordable&) {
    return;
  } catch (const Error& error) {
    if (error.code() == ErrorCode::out_of_memory) throw;
    return;
  }
  accumulate_cost(program, {}, limits, false);
}

}  // namespace nestrnn::internal::graph
