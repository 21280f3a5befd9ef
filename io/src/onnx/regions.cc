#include "io/src/onnx/regions.h"

#include "graph/internal/call_limits.h"
#include "io/src/onnx/run_budget.h"

namespace nestrnn::internal::onnx {
namespace {

const Tensor& tensor_in(const Value& value) {
  if (value.sequence != nullptr)
    throw Unrecordable("a sequence passes through a part that depends on the data");
  return value.tensor;
}

}  // namespace

Captures::Captures(const Call& call) : frame_(call.frame()) {
  for (const int slot : call.step().reads) {
    const Tensor& tensor = tensor_in(frame_.slots[slot]);
    if (!is_recorded(tensor)) continue;
    slots_.push_back(slot);
    tensors_.push_back(tensor);
  }
}

void Captures::bind(Inputs tensors) const {
  for (size_t i = 0; i < slots_.size(); ++i) frame_.slots[slots_[i]].tensor = tensors[i];
}

Results Captures::evaluate(const BoundGraph& body, Inputs inputs, Inputs replacements) const {
  Values values;
  for (const Tensor& input : inputs) values.emplace_back(Value{input});
  bind(replacements);
  try {
    onnx::evaluate(body, frame_, values);
  } catch (...) {
    bind(tensors_);
    throw;
  }
  bind(tensors_);
  Results results;
  for (const Value& value : values) results.push_back(tensor_in(value));
  return results;
}

void record_as_region(const Call& call, std::string reason, std::span<const TensorSpec> results) {
  const BoundNode& node = call.step();
  const Frame& outer = call.frame();
  std::vector<Tensor> in;
  in.reserve(node.reads.size());
  for (const int slot : node.reads) in.push_back(tensor_in(outer.slots[slot]));
  std::vector<TensorSpec> wanted;
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    if (call.wants(i)) wanted.push_back(results[i]);
  }

  const auto function = [&node, slots = outer.slots.size(), iterations = outer.iterations_left,
                         limits = outer.limits](Inputs tensors) {
    const RunBudget budget(limits);
    int64_t& taken = graph::region_iterations();
    Frame frame{.slots = std::vector<Value>(slots), .iterations_left = iterations - taken};
    for (size_t i = 0; const int slot : node.reads) frame.slots[slot].tensor = tensors[i++];
    evaluate_node(node, frame);
    taken = iterations - frame.iterations_left;
    Results out;
    for (const int slot : node.outputs) {
      if (slot != kNoSlot) out.push_back(frame.slots[slot].tensor);
    }
    return out;
  };
  const Results out = graph::record_region(function, std::move(reason), in, wanted);
  for (size_t i = 0, next = 0; i < node.outputs.size(); ++i) {
    if (call.wants(i)) call.set(i, {out[next++]});
  }
}

}  // namespace nestrnn::internal::onnx
