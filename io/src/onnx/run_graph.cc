// Calls of a loaded graph.
#include <algorithm>

#include "core/internal/budgets.h"
#include "graph/internal/call_limits.h"
#include "graph/internal/device_plan.h"
#include "io/src/onnx/loaded_graph.h"
#include "io/src/onnx/run_budget.h"

namespace nestrnn::internal::onnx {
namespace {

detail::SmallVector<TensorSpec, 4> signature_of(Inputs values) {
  detail::SmallVector<TensorSpec, 4> signature;
  for (const Tensor& value : values)
    signature.emplace_back(value.defined() ? spec_of(value) : TensorSpec::any_rank(DType::float32));
  return signature;
}

}  // namespace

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
  // A GPU may still be using the scratch memory, on a stream that the next call doesn't wait for.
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

graph::Function LoadedGraph::as_function() const {
  return [this](Inputs values) {
    const Tensors results = evaluate(values);
    return Results(results.begin(), results.end());
  };
}

// The budget alone would refuse a call only after the whole budget was spent. So once a call turns
// out to be costly, it is recorded, which gives its total cost in advance.
Tensors LoadedGraph::evaluate(Inputs values) const {
  check_inputs(values);
  if (any_traced(values)) return evaluate_nodes(values);
  struct {
    Inputs values;
    std::exception_ptr refusal;  // kept apart, since the node that is running is not its cause
  } call{values, nullptr};
  const RunBudget budget(translation.limits);
  const CostTrigger look_ahead([this, &call] {
    try {
      graph::check_cost(as_function(), signature_of(call.values), translation.device,
                        translation.limits);
    } catch (const graph::TooCostly&) {
      call.refusal = std::current_exception();
      throw;
    }
  });
  try {
    return evaluate_nodes(values);
  } catch (const Error&) {
    if (call.refusal) std::rethrow_exception(call.refusal);
    throw;
  }
}

Tensors LoadedGraph::evaluate_nodes(Inputs values) const {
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
  const auto signature = signature_of(values);
  const bool is_declared = std::ranges::equal(signature, declared);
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
