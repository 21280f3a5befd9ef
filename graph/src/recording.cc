#include "graph/internal/recording.h"

#include <cstring>
#include <utility>

#include "core/internal/check.h"
#include "graph/src/recorder.h"

namespace nestrnn::internal::graph {
namespace {

constinit thread_local std::string_view current_node;

std::vector<TensorSpec> output_specs(const Program& program) {
  std::vector<TensorSpec> specs;
  specs.reserve(program.outputs.size());
  for (const ValueId output : program.outputs) specs.push_back(program.values[output].spec());
  return specs;
}

Branch::Side record_side(const Function& function, std::span<const TensorSpec> operands,
                         Device device) {
  try {
    return {std::make_shared<Program>(record(function, operands, device)), nullptr};
  } catch (const Error& error) {
    if (error.code() != ErrorCode::invalid_argument) throw;
    return {nullptr, std::current_exception()};
  }
}

// The constant that every side which can succeed gives for this result, or None.
Tensor common_constant(const Branch& branch, size_t result) {
  Tensor common;
  for (const Branch::Side& side : branch.sides) {
    if (side.program == nullptr) continue;
    const Tensor& constant = side.program->values[side.program->outputs[result]].constant;
    if (!constant.defined()) return {};
    const Tensor dense = constant.contiguous();
    if (common.defined() && std::memcmp(raw(common), raw(dense), byte_size(dense)) != 0) return {};
    common = dense;
  }
  return common;
}

}  // namespace

NodeScope::NodeScope(std::string_view label) : outer_(std::exchange(current_node, label)) {}
NodeScope::~NodeScope() { current_node = outer_; }
std::string_view NodeScope::current() { return current_node; }

Results record_recurrent(const Recurrent& layer, Inputs in) {
  const Tensor& x = in[0];
  if (x.size() == 0) throw Unrecordable("its sequence is empty");
  if (!any_recorded(in)) throw Unrecordable("only some of its layers depend on the data");
  std::vector results{TensorSpec({x.shape(0), x.shape(1), layer.outputs}),
                      TensorSpec({x.shape(1), layer.outputs})};
  if (layer.cells > 0) results.emplace_back(Shape{x.shape(1), layer.cells});
  return Recorder::of(in).add(layer, in, results);
}

Results record_branch(const Tensor& condition, const Function& then_branch,
                      const Function& else_branch, Inputs operands) {
  std::vector<TensorSpec> specs;
  for (const Tensor& operand : operands) specs.push_back(spec_of(operand));
  const Branch branch{{record_side(else_branch, specs, condition.device()),
                       record_side(then_branch, specs, condition.device())}};
  const auto& [no, yes] = branch.sides;
  if (no.program == nullptr && yes.program == nullptr) throw Unrecordable("both its branches fail");
  const std::vector<TensorSpec> results = output_specs(*(no.program ? no : yes).program);
  if (yes.program != nullptr && output_specs(*yes.program) != results)
    throw Unrecordable("its branches give different shapes");

  std::vector<Tensor> in{condition};
  in.insert(in.end(), operands.begin(), operands.end());
  Results out = Recorder::of(in).add(branch, in, results);
  // Constant-fold results that both sides agree on, so that sizes which pass through stay known.
  for (size_t i = 0; i < out.size(); ++i) {
    if (Tensor constant = common_constant(branch, i); constant.defined())
      out[i] = std::move(constant);
  }
  return out;
}

Results record_region(Function function, std::string reason, Inputs in,
                      std::span<const TensorSpec> results) {
  return Recorder::of(in).add(Region{std::move(function), std::move(reason)}, in, results);
}

std::vector<TensorSpec> result_specs(const Function& function, std::span<const TensorSpec> in) {
  return output_specs(record(function, in));
}

}  // namespace nestrnn::internal::graph
