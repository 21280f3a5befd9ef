// A model packs the weights that it knows at load. This pass finds the others: a constant on the
// left of a matmul, or one that a loop carries from step to step.
#include <map>

#include "core/internal/backend.h"
#include "graph/src/passes/passes.h"
#include "nestrnn/core/layout.h"

namespace nestrnn::internal::graph {
namespace {

bool is_weight(const Value& value) {
  return value.constant.defined() && value.dtype == DType::float32 &&
         value.size() == value.shape[-2] * value.shape[-1];
}

// Appends an instruction with a new result.
ValueId append(Program& program, std::vector<Instruction>& list, const Instruction& origin,
               Operation operation, ValueId input, const Shape& shape) {
  const ValueId result = program.add_value(DType::float32, shape);
  list.push_back({std::move(operation), {input}, {result}, origin.nodes});
  return result;
}

ValueId append_transpose(Program& program, std::vector<Instruction>& list,
                         const Instruction& origin, ValueId input) {
  Shape shape = program.values[input].shape;
  Axes order;
  for (int axis = 0; axis < shape.rank(); ++axis) order.push_back(axis);
  std::swap(order[-2], order[-1]);
  std::swap(shape[-2], shape[-1]);
  return append(program, list, origin, primitive::Transpose{order}, input, shape);
}

}  // namespace

void pack_constants(Program& program) {
  std::map<std::pair<ValueId, bool>, std::shared_ptr<const PackedLinear>> packed;
  std::vector<Instruction> result;
  for (Instruction& instruction : program.instructions) {
    const std::vector<ValueId>& in = instruction.inputs;
    const bool is_matmul = instruction.is<primitive::MatMul>();
    const bool is_left = is_matmul && is_weight(program.values[in[0]]);
    if (!is_left && !(is_matmul && is_weight(program.values[in[1]]))) {
      result.push_back(std::move(instruction));
      continue;
    }

    // W x is the transpose of x' W'.
    const Tensor& constant = program.values[in[is_left ? 0 : 1]].constant;
    const Tensor matrix = reshape(constant, {constant.shape(-2), constant.shape(-1)});
    const Tensor weight = is_left ? matrix : transpose(matrix);
    auto& weights = packed[{in[is_left ? 0 : 1], is_left}];
    if (weights == nullptr) {
      const Device device = program.device;
      weights = device.is_cpu()
                    ? pack_like_matmul(weight)
                    : backend_of(device).pack(weight.to(device), {}, Precision::float32);
      program.packed_bytes += byte_size(weight);
    }
    ValueId value = is_left ? append_transpose(program, result, instruction, in[1]) : in[0];
    Shape shape = program.values[value].shape;
    shape[-1] = weight.shape(0);
    value = append(program, result, instruction, primitive::Linear{weights}, value, shape);
    if (is_left) value = append_transpose(program, result, instruction, value);
    result.push_back({primitive::Reshape{}, {value}, instruction.outputs, instruction.nodes});
  }
  program.instructions = std::move(result);
}

}  // namespace nestrnn::internal::graph
