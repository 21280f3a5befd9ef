#include "nestrnn/serve/diagnostics.h"

#include "graph/internal/profile.h"
#include "rnn/internal/describe_plan.h"

namespace nestrnn::detail {

std::string describe_plan(const Model& model, const std::vector<TensorSpec>& inputs) {
  return internal::describe_plan(model.cell(), inputs)
      .value_or("no plan: only graphs are compiled\n");
}

struct Profiler::Impl : internal::graph::Profile {};

Profiler::Profiler() : impl_(std::make_unique<Impl>()) {}
Profiler::~Profiler() = default;

std::vector<KernelTime> Profiler::times() const {
  std::vector<KernelTime> times;
  for (const auto& [kernel, nodes, lanes, calls, seconds] : impl_->entries())
    times.push_back({kernel, nodes, lanes, calls, seconds});
  return times;
}

}  // namespace nestrnn::detail
