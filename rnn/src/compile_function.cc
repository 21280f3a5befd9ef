#include <algorithm>

#include "graph/internal/executor.h"
#include "graph/internal/recorded_function.h"
#include "nest/internal/checks.h"
#include "nestrnn/core/creation.h"
#include "nestrnn/nest/algorithms.h"
#include "nestrnn/rnn/compile.h"
#include "rnn/src/object_pool.h"
#include "rnn/src/shape_cache.h"

namespace nestrnn {

using namespace internal;

namespace {

using Tensors = Nest<Tensor>;

class CompiledFunction {
 public:
  explicit CompiledFunction(std::function<Tensors(const Tensors&)> function)
      : function_(std::move(function)) {}

  Tensors operator()(const Tensors& arguments) const {
    detail::SmallVector<TensorSpec, 8> specs;
    bool has_elements = false;
    for (const Tensor& leaf : arguments.leaves()) {
      if (leaf.defined() && (is_traced(leaf) || !leaf.device().is_cpu()))
        return function_(arguments);
      has_elements = has_elements || (leaf.defined() && leaf.size() > 0);
      specs.emplace_back(leaf.defined() ? spec_of(leaf) : TensorSpec::any_rank(DType::float32));
    }
    if (!has_elements || is_transforming()) return function_(arguments);
    const auto traced = traces_.find_or_make(arguments.structure(), specs, Device::cpu(),
                                             [&] { return trace(arguments.structure(), specs); });
    if (traced->plan == nullptr) return function_(arguments);

    detail::SmallVector<Tensor> outputs(traced->leaves.size());
    executors_.take()->call(*traced->plan, arguments.leaves(), outputs, nullptr);
    Tensors result = none_like(traced->structure);
    for (size_t i = 0; i < outputs.size(); ++i)
      result.leaves()[traced->leaves[i]] = std::move(outputs[i]);
    return result;
  }

 private:
  struct Trace {
    std::shared_ptr<const graph::Plan> plan;
    Structure structure;         // of the result
    std::vector<size_t> leaves;  // the indices of the result's leaves that are not None
  };

  std::shared_ptr<const Trace> trace(const Structure& structure,
                                     std::span<const TensorSpec> specs) const {
    const auto traced = std::make_shared<Trace>();
    const auto on_leaves = [&](Inputs in) {
      const Tensors result = function_(pack_sequence_as(structure, in));
      traced->structure = result.structure();
      Results tensors;
      for (size_t i = 0; i < result.leaves().size(); ++i) {
        if (!result.leaves()[i].defined()) continue;
        traced->leaves.push_back(i);
        tensors.push_back(result.leaves()[i]);
      }
      return tensors;
    };
    try {
      traced->plan = graph::RecordedFunction(on_leaves, specs).plan({});
    } catch (const Unrecordable& error) {
      fail(ErrorCode::invalid_argument,
           "compile: {}. Choose between values with `where`, or do this outside what is compiled",
           error.what());
    }
    return traced;
  }

  std::function<Tensors(const Tensors&)> function_;
  ShapeCache<Trace> traces_;
  ObjectPool<graph::Executor> executors_;
};

void check_function(bool is_set) {
  require(is_set, "compile: expected a function, got an empty one");
}

}  // namespace

std::function<Tensors(const Tensors&)> compile(std::function<Tensors(const Tensors&)> function) {
  check_function(function != nullptr);
  return [compiled = std::make_shared<const CompiledFunction>(std::move(function))](
             const Tensors& arguments) { return (*compiled)(arguments); };
}

std::function<Tensors(const Tensors&, const Tensors&)> compile(
    std::function<Tensors(const Tensors&, const Tensors&)> function) {
  check_function(function != nullptr);
  const auto compiled = compile(
      [function = std::move(function)](const Tensors& both) { return function(both[0], both[1]); });
  return [compiled](const Tensors& a, const Tensors& b) { return compiled(tuple(a, b)); };
}

LoopFunction compile(
    std::function<LoopStep(const Tensor&, const Tensors&, const Tensors&, const Tensors&)>
        function) {
  check_function(function != nullptr);
  const auto compiled = compile([function](const Tensors& in) {
    const LoopStep step = function(in[0].leaf(), in[1], in[2], in[3]);
    return tuple(step.finished, step.input, step.state, step.emit, step.loop_state);
  });
  return [compiled, function = std::move(function)](
             int64_t time, const Tensors& output, const Tensors& state, const Tensors& loop_state) {
    const Tensor now = full({}, time, DType::int64);
    // The first call runs eagerly: no argument gives its device, and it happens only once a loop.
    if (time == 0) return function(now, output, state, loop_state);
    const Tensors step = compiled(tuple(now, output, state, loop_state));
    return LoopStep{step[0].leaf(), step[1], step[2], step[3], step[4]};
  };
}

}  // namespace nestrnn
