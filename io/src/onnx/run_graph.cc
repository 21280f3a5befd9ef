// Calls of a loaded graph.
#include <algorithm>

#include "core/internal/budgets.h"
#include "graph/internal/call_limits.h"
#include "graph/internal/device_plan.h"
#include "io/src/onnx/loaded_graph.h"

namespace nestrnn::internal::onnx {

// A call that fails drops its scratch memory.
template <class Action>
Tensors LoadedGraph::with_scratch(const Action& action) const {
  std::list<Scratch> own;
  std::unique_lock lock(mutex_);
  if (!idle_.empty()) own.splice(own.end(), idle_, idle_.begin());
  lock.unlock();
  Scratch& scratch = own.empty() ? own.emplace_back() : own.front();
  Tensors results;
  {
    const LargeBlocks::Use use(scratch.blocks);
    results = action(scratch);
  }
  // A GPU may still be working in it, on a stream that the next call doesn't wait for.
  if (!translation.device.is_cpu()) return results;
  lock.lock();
  idle_.splice(idle_.begin(), own);
  return results;
}

void LoadedGraph::check_inputs(Inputs values) const {
  for (size_t i = 0; i < values.size(); ++i) {
    const std::string& name = inputs[i].name;
    const TensorSpec& spec = declared[i];
    if (is_carried(i) && !values[i].defined()) continue;
    if (!spec.accepts(values[i]) || values[i].device() != translation.device) {
      fail(ErrorCode::invalid_argument,
           "input {}: expected {} on {}, as the graph declares, got {}", printable(name), spec,
           translation.device, values[i]);
    }
  }
}

Tensors LoadedGraph::evaluate(Inputs values) const {
  check_inputs(values);
  return with_scratch([&](Scratch& scratch) {
    Values passed;
    for (const Tensor& value : values) passed.emplace_back(Value{value});
    evaluate_model(translation, scratch.frame, passed);
    Tensors results;
    for (const Value& value : passed) {
      if (!value.tensor.defined())
        fail(ErrorCode::unsupported, "the output {} is no tensor",
             printable(outputs[results.size()].name));
      const Tensor result = value.tensor.to(translation.device);
      results.emplace_back(is_borrowed(result) ? result.clone() : result.contiguous());
    }
    return results;
  });
}

// The first call compiles if no other shape can come, or if only a plan can use the threads.
std::shared_ptr<const graph::Plan> LoadedGraph::plan_for(Inputs values, int threads) const {
  if (!plans_ || any_traced(values)) return nullptr;
  detail::SmallVector<TensorSpec, 4> signature;
  bool is_declared = true;
  for (size_t i = 0; const Tensor& value : values) {
    signature.emplace_back(value.defined() ? spec_of(value) : TensorSpec::any_rank(DType::float32));
    is_declared = is_declared && signature[i] == declared[i];
    ++i;
  }
  return plans_->prepare(signature, is_declared || threads > 1 ? graph::PlanCache::kManyUses : 1);
}

Tensors LoadedGraph::run(Inputs values, const GraphRunOptions& options) const {
  check_thread_count(options.threads);
  check_inputs(values);
  std::shared_ptr<const graph::Plan> plan;
  {
    const Deadline deadline(graph::time_to_compile(options.time_limit));
    plan = plan_for(values, options.threads);
  }
  const Deadline deadline(options.time_limit);
  if (plan == nullptr) return evaluate(values);
  if (const graph::DevicePlan* on_device = plan->on_device()) {
    Tensors results(outputs.size());
    return !values.empty() && on_device->call(values, results) ? results : evaluate(values);
  }
  return with_scratch([&](Scratch& scratch) {
    const bool is_shared = options.threads > 1;
    if (is_shared && (scratch.pool == nullptr || scratch.pool->threads() != options.threads))
      scratch.pool = std::make_unique<ThreadPool>(options.threads);
    Tensors results(outputs.size());
    scratch.executor.call(*plan, values, results, is_shared ? scratch.pool.get() : nullptr);
    return results;
  });
}

}  // namespace nestrnn::internal::onnx
