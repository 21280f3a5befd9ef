#include "rnn/src/compiled_cell.h"

#include <algorithm>

#include "core/internal/check.h"
#include "graph/internal/device_plan.h"
#include "nest/internal/checks.h"
#include "nestrnn/core/creation.h"
#include "nestrnn/core/layout.h"
#include "nestrnn/nest/algorithms.h"
#include "rnn/internal/describe_plan.h"
#include "rnn/src/destinations.h"

namespace nestrnn::internal {
namespace {

using detail::SmallVector;

SmallVector<Tensor> contiguous_leaves(Inputs leaves) {
  SmallVector<Tensor> result;
  for (const Tensor& leaf : leaves) result.emplace_back(leaf.contiguous());
  return result;
}

// Writes into new tensors, because an error shows only after the kernels have run.
bool run_on_device(const CellImpl& cell, const graph::Plan& plan, const Nest<Tensor>& inputs,
                   const graph::StateRows& state, const Pass& pass, bool time_major,
                   RnnResult& result) {
  const SmallVector<Tensor> sequences = contiguous_leaves(inputs.leaves());
  const SmallVector<Tensor> leaves = contiguous_leaves(state.leaves);
  const graph::Port* port = plan.ports().outputs.data();
  const auto allocate = [&](const Nest<TensorSpec>& specs, const Shape& leading, bool is_zeros) {
    Nest<Tensor> nest = none_like(specs.structure());
    for (Tensor& leaf : nest.leaves()) {
      Shape shape = leading;
      for (const int64_t size : port->spec.shape()) shape.push_back(size);
      leaf = (is_zeros ? zeros : Tensor::empty)(shape, (port++)->spec.dtype(), plan.device());
    }
    return nest;
  };
  RnnResult values{allocate(cell.spec().output, {sequences[0].shape(0), sequences[0].shape(1)},
                            pass.lengths.longest() < pass.lengths.steps()),
                   tuple<Tensor>()};
  const bool is_in_table = !state.next_rows.empty();
  if (!is_in_table) values.state = allocate(cell.spec().state, {pass.lengths.batch()}, false);
  const graph::StateRows after{is_in_table ? Inputs(leaves) : values.state.leaves(),
                               state.next_rows};
  if (!plan.on_device()->run({sequences, time_major, pass.reverse, pass.lengths.rows()},
                             {leaves, state.rows}, values.outputs.leaves(), after))
    return false;
  deliver(std::move(values), result);
  return true;
}

}  // namespace

CompiledCell::Signature CompiledCell::signature_of(const Nest<Tensor>& inputs,
                                                   int leading_axes) const {
  const std::optional<Nest<TensorSpec>>& specs = spec().input;
  if (specs && specs->structure() != inputs.structure()) return {};
  Signature signature;
  for (const Tensor& leaf : inputs.leaves()) {
    if (!leaf.defined() || is_traced(leaf) || leaf.rank() < leading_axes ||
        leaf.device() != inputs.leaves()[0].device())
      return {};
    signature.device = leaf.device();
    const std::span sizes(leaf.shape().begin(), leaf.shape().end());
    if (specs) {
      const TensorSpec& expected = specs->leaves()[signature.rows.size()];
      if (leaf.dtype() != expected.dtype() ||
          !std::ranges::equal(sizes.subspan(leading_axes), expected.shape().without_axis(0),
                              sizes_agree))
        return {};
    }
    signature.rows.emplace_back(Shape(sizes.subspan(leading_axes)), leaf.dtype());
    signature.calls = Shape(sizes.first(leading_axes)).elements();
  }
  return signature;
}

Step CompiledCell::step(const Nest<Tensor>& input, const Nest<Tensor>& state) const {
  if (any_traced(input.leaves()) || any_traced(state.leaves()))
    return of(fallback()).step(input, state);
  prepare(input, 1, {});
  const int64_t batch = input.leaves()[0].shape(0);
  const auto inputs = map_structure([](const Tensor& x) { return expand_dims(x, 0); }, input);
  graph::StepPlans plans = find_plans(inputs, batch);
  if (plans.step == nullptr) return of(fallback()).step(input, state);
  const auto workspace = workspaces_.take();
  workspace->lengths.assign({}, 1, batch);
  RnnResult result;
  if (!run_plan(*this, std::move(plans), inputs, {state.leaves()},
                {workspace->lengths, false, *workspace}, true, result))
    return of(fallback()).step(input, state);
  return {map_structure([](const Tensor& x) { return squeeze(x, 0); }, result.outputs),
          std::move(result.state)};
}

RnnResult CompiledCell::run(const Nest<Tensor>& inputs, const Nest<Tensor>& state,
                            const Pass& pass) const {
  if (any_traced(state.leaves())) return of(fallback()).run(inputs, state, pass);
  if (pass.workspace.prepared != this) prepare(inputs, 2, {});
  graph::StepPlans plans = find_plans(inputs, pass.lengths.batch());
  if (plans.step == nullptr) return of(fallback()).run(inputs, state, pass);
  if (!pass.lengths.is_unmasked()) return CellImpl::run(inputs, state, pass);
  RnnResult result;
  const bool has_run =
      run_plan(*this, std::move(plans), inputs, {state.leaves()}, pass, true, result);
  return has_run ? result : of(fallback()).run(inputs, state, pass);
}

RnnResult CompiledCell::run_with_spare_workspace(const Cell& self, const Nest<Tensor>& inputs,
                                                 const RnnOptions& options) const {
  // A workspace holds a copy of the results, which is too much to keep after a very long run.
  constexpr int64_t kMaxBytesToKeep = 16 << 20;
  const auto spare = workspaces_.take();
  Workspace workspace = std::move(*spare);
  RnnResult result;
  run_rnn(self, inputs, options, workspace, result);
  int64_t bytes = 0;
  for (const Nest<Tensor>* nest : {&result.outputs, &result.state}) {
    for (const Tensor& leaf : nest->leaves()) bytes += byte_size(leaf);
  }
  workspace.lengths = {};  // which may hold the caller's mask
  // A GPU may still be using the workspace, on a stream that the next call doesn't wait for.
  const bool is_on_cpu = inputs.leaves()[0].device().is_cpu();
  if (is_on_cpu && bytes <= kMaxBytesToKeep) *spare = std::move(workspace);
  return result;
}

bool run_plan(const CellImpl& cell, graph::StepPlans plans, const Nest<Tensor>& inputs,
              const graph::StateRows& state, const Pass& pass, bool time_major, RnnResult& result) {
  const auto is_elsewhere = [&](const Tensor& leaf) {
    return leaf.device() != plans.step->device();
  };
  if (std::ranges::any_of(state.leaves, is_elsewhere)) return false;
  if (plans.step->on_device() != nullptr)
    return run_on_device(cell, *plans.step, inputs, state, pass, time_major, result);
  const std::vector<graph::Port>& ports = plans.step->ports().outputs;
  const SmallVector<Tensor> sequences = contiguous_leaves(inputs.leaves());
  const SmallVector<Tensor> leaves = contiguous_leaves(state.leaves);
  const bool writes_state = state.heads == nullptr;

  // New tensors are held here until the run succeeds, so that a failure leaves `result` unchanged.
  SmallVector<std::pair<Tensor*, Tensor>, 8> fresh;
  const graph::Port* port = ports.data();
  const auto prepare = [&](std::string_view root, Nest<Tensor>& nest, const Structure& structure,
                           const Shape& leading) {
    reshape_destination(nest, structure);
    for (size_t i = 0; i < nest.leaves().size(); ++i, ++port) {
      Shape shape = leading;
      for (const int64_t size : port->spec.shape()) shape.push_back(size);
      if (!can_write(root, nest, i, shape, port->spec.dtype(), {}))
        fresh.emplace_back(&nest.leaves()[i], Tensor::empty(shape, port->spec.dtype()));
    }
  };
  prepare("result.outputs", result.outputs, cell.spec().output.structure(),
          {sequences[0].shape(0), sequences[0].shape(1)});
  if (writes_state)
    prepare("result.state", result.state, cell.spec().state.structure(), {pass.lengths.batch()});

  graph::Stepper& stepper = pass.workspace.stepper;
  stepper.run(std::move(plans), {sequences, time_major, pass.reverse, pass.lengths.rows()},
              {leaves, state.rows, state.heads}, pass.workspace.pool.get());
  for (auto& [leaf, tensor] : fresh) *leaf = std::move(tensor);
  stepper.write_outputs(result.outputs.leaves());
  if (writes_state) stepper.write_state({result.state.leaves()});
  return true;
}

bool is_compiled(const Cell& cell) { return CellImpl::of(cell).as_compiled() != nullptr; }

void prepare_plan(const Cell& cell, const Nest<Tensor>& inputs) {
  if (const CompiledCell* compiled = CellImpl::of(cell).as_compiled())
    compiled->prepare(inputs, 2, {});
}

void prepare_for_chunk(const Cell& cell, const Nest<Tensor>& chunk, Device device) {
  if (const CompiledCell* compiled = CellImpl::of(cell).as_compiled()) {
    compiled->prepare(chunk, 1, device);
    compiled->check_shapes(chunk);
  }
}

std::optional<std::string> describe_plan(const Cell& cell, std::span<const TensorSpec> inputs) {
  const CompiledCell* compiled = CellImpl::of(cell).as_compiled();
  return compiled != nullptr ? compiled->describe_plan(inputs) : std::nullopt;
}

}  // namespace nestrnn::internal
