#include "graph/src/recorder.h"

#include <utility>

#include "core/internal/check.h"

namespace nestrnn::internal::graph {
namespace {

constexpr size_t kMaxInstructions = 1'000'000;
constexpr int64_t kSmallConstant = 8;

bool is_identity(const Op& op, Inputs in) {
  if (const auto* transpose = std::get_if<primitive::Transpose>(&op.primitive))
    return std::ranges::is_sorted(transpose->order);
  const bool is_view = std::holds_alternative<primitive::Reshape>(op.primitive) ||
                       std::holds_alternative<primitive::Slice>(op.primitive);
  return is_view && in[0].shape() == op.result.shape();
}

}  // namespace

Recorder& Recorder::of(Inputs tensors) {
  const Tensor& recorded = *std::ranges::find_if(tensors, is_recorded);
  const auto* tracer = static_cast<const Tracer*>(TensorAccess::body(recorded).owner.get());
  return static_cast<Recorder&>(*tracer->transform);
}

Results Recorder::apply(const Op& op, Inputs in) {
  if (op.expand) return op.expand(in);
  if (is_identity(op, in)) return in[0];
  const auto add_primitive = [&]<class Kind>(const Kind& kind) -> Results {
    if constexpr (std::is_same_v<Kind, std::monostate>) {
      throw Unrecordable(fmt::format("{} can't be compiled", op.name));
    } else {
      return add(kind, in, {&op.result, 1});
    }
  };
  return std::visit(add_primitive, op.primitive);
}

Tensor Recorder::add_input(const TensorSpec& spec) {
  program_.inputs.push_back(spec.has_rank() ? program_.add_value(spec.dtype(), spec.shape())
                                            : kNoValue);
  return spec.has_rank() ? tensor_for(program_.inputs.back()) : Tensor();
}

Results Recorder::add(Operation operation, Inputs in, std::span<const TensorSpec> results) {
  if (program_.instructions.size() == kMaxInstructions)
    throw Unrecordable(fmt::format("it takes more than {} ops", kMaxInstructions));
  Instruction instruction{std::move(operation), {}, {}, {NodeScope::current()}};
  for (const Tensor& tensor : in) instruction.inputs.push_back(id_of(tensor));
  Results out;
  for (const TensorSpec& spec : results) {
    instruction.outputs.push_back(program_.add_value(spec.dtype(), spec.shape()));
    out.push_back(tensor_for(instruction.outputs.back()));
  }
  program_.instructions.push_back(std::move(instruction));
  return out;
}

Program Recorder::finish(Inputs outputs) {
  for (const Tensor& output : outputs) {
    if (!output.defined()) throw Unrecordable("a result is no tensor");
    program_.outputs.push_back(id_of(output));
  }
  return std::move(program_);
}

ValueId Recorder::id_of(const Tensor& tensor) {
  if (!tensor.defined()) return kNoValue;
  if (const Tracer* tracer = own(tensor)) return static_cast<ValueId>(tracer->slot);
  if (is_traced(tensor)) throw Unrecordable("it captures a value of another transform");
  if (!tensor.device().is_cpu() && tensor.device() != program_.device)
    throw Unrecordable(fmt::format("it captures a tensor on {}", tensor.device()));
  if (tensor.size() > kSmallConstant) {
    const auto [entry, is_new] = constants_.try_emplace(&TensorAccess::body(tensor));
    if (is_new) entry->second = add_constant(tensor);
    return entry->second;
  }
  const Tensor dense = tensor.to(Device::cpu()).contiguous();
  std::string key = describe(dense);
  key.append(raw<char>(dense), byte_size(dense));
  const auto [entry, is_new] = small_constants_.try_emplace(std::move(key));
  if (is_new) entry->second = add_constant(dense);
  return entry->second;
}

ValueId Recorder::add_constant(const Tensor& tensor) {
  const ValueId id = program_.add_value(tensor.dtype(), tensor.shape());
  if (!tensor.device().is_cpu()) originals_.push_back(tensor);
  program_.values[id].constant = tensor.to(Device::cpu());
  return id;
}

Tensor Recorder::tensor_for(ValueId value) {
  Value& info = program_.values[value];
  if (info.size() == 0)
    return (info.constant = Tensor::empty(info.shape, info.dtype)).to(program_.device);
  return wrap(Tensor::empty({0}, info.dtype, program_.device), info.shape, value);
}

Program record(const Function& function, std::span<const TensorSpec> inputs, Device device) {
  const auto recorder = std::make_shared<Recorder>(device);
  const Ending ending(*recorder);
  std::vector<Tensor> arguments;
  for (const TensorSpec& spec : inputs) arguments.push_back(recorder->add_input(spec));
  return recorder->finish(function(arguments));
}

}  // namespace nestrnn::internal::graph
