#include "rnn/internal/run.h"

#include <algorithm>

#include "core/internal/budgets.h"
#include "core/internal/flush_denormals.h"
#include "core/internal/row_ops.h"
#include "core/internal/tensor_access.h"
#include "core/internal/trace.h"
#include "nest/internal/checks.h"
#include "nestrnn/core/layout.h"
#include "nestrnn/nest/algorithms.h"
#include "nestrnn/nest/tensors.h"
#include "rnn/src/compiled_cell.h"
#include "rnn/src/destinations.h"
#include "rnn/src/steps.h"

namespace nestrnn::internal {
namespace {

bool has_steps_like(const TensorSpec& step, const Tensor& sequence) {
  return step.dtype() == sequence.dtype() &&
         std::equal(step.shape().begin(), step.shape().end(), sequence.shape().begin() + 1,
                    sequence.shape().end(), sizes_agree);
}

// Every leaf must start with the same two axes, and then match the cell's input spec.
void check_sequence(const CellImpl& cell, const Nest<Tensor>& inputs, bool time_major) {
  const auto& specs = cell.spec().input;
  if (specs) check_structure("inputs", specs->structure(), inputs.structure());
  require(!inputs.leaves().empty(), "inputs: expected at least one tensor, got none");
  const Tensor& first = inputs.leaves()[0];
  for (size_t i = 0; i < inputs.leaves().size(); ++i) {
    const Tensor& leaf = inputs.leaves()[i];
    if (!leaf.defined() || leaf.rank() < 2) {
      fail_leaf("inputs", inputs, i, time_major ? "[steps, batch, ...]" : "[batch, steps, ...]");
    }
    const Shape& shape = leaf.shape();
    const TensorSpec* step = specs ? &specs->leaves()[i] : nullptr;
    if (shape[0] == first.shape(0) && shape[1] == first.shape(1) &&
        (step == nullptr || has_steps_like(*step, leaf)))
      continue;
    Shape expected = step != nullptr ? step->shape().with_axis(0, 0) : shape;
    expected[0] = first.shape(0);
    expected[1] = first.shape(1);
    fail_leaf("inputs", inputs, i,
              to_string(TensorSpec(expected, step != nullptr ? step->dtype() : leaf.dtype())));
  }
  const std::optional<FusedPlan>& plan = cell.plan();
  check_device("inputs", inputs, plan ? plan->device : first.device());
}

void assign_lengths(const RnnOptions& options, const Tensor& sequence, Lengths& lengths) {
  const int time = options.time_major ? 0 : 1;
  if (!options.mask.defined())
    return lengths.assign(options.lengths, sequence.shape(time), sequence.shape(1 - time));
  require(!options.lengths.defined(), "expected lengths or a mask, got both");
  const TensorSpec expected({sequence.shape(0), sequence.shape(1)}, DType::boolean);
  require(expected.accepts(options.mask), "mask: expected {}, got {}", expected, options.mask);
  lengths.assign_mask(options.time_major ? options.mask : transpose(options.mask));
}

// Null if this run can't take the fused kernels.
const FusedPlan* plan_for(const CellImpl& cell, const Nest<Tensor>& inputs,
                          const Nest<Tensor>& state, const Pass& pass) {
  const std::optional<FusedPlan>& plan = cell.plan();
  return plan && pass.lengths.is_unmasked() && !any_traced(inputs.leaves()) &&
                 !any_traced(state.leaves())
             ? &*plan
             : nullptr;
}

template <class T>
SequenceBuffer<T> buffer_of(const Tensor& sequence, bool time_major) {
  const Strides& strides = sequence.strides();
  return {raw<T>(sequence), strides[time_major ? 0 : 1], strides[time_major ? 1 : 0]};
}

void run_kernels(const CellImpl& cell, const FusedPlan& plan, const Tensor& inputs,
                 const Nest<Tensor>& state, const Pass& pass, bool time_major, RnnResult& result,
                 const std::chrono::steady_clock::time_point* stop_at = nullptr) {
  // Holding a second handle also stops the run from writing into a `result` that is the input.
  const Tensor x = inputs.strides()[2] == 1 ? inputs : inputs.clone();
  const auto is_ready = [](const Tensor& leaf) { return !leaf.defined() || leaf.is_contiguous(); };
  std::span<const Tensor> initial = state.leaves();
  detail::SmallVector<Tensor> copies;
  if (!std::ranges::all_of(initial, is_ready)) {
    for (const Tensor& leaf : initial) copies.emplace_back(is_ready(leaf) ? leaf : leaf.clone());
    initial = copies;
  }

  // New tensors are held here until nothing can fail, so that a failure leaves `result` unchanged.
  detail::SmallVector<std::pair<Tensor*, Tensor>, 8> fresh;
  const auto prepare = [&](std::string_view root, Nest<Tensor>& nest, size_t i,
                           std::initializer_list<int64_t> shape) {
    if (can_write(root, nest, i, {shape.begin(), shape.size()}, DType::float32, plan.device))
      return;
    fresh.emplace_back(&nest.leaves()[i], Tensor::empty(shape, DType::float32, plan.device));
  };
  reshape_destination(result.outputs, cell.spec().output.structure());
  reshape_destination(result.state, cell.spec().state.structure());
  prepare("result.outputs", result.outputs, 0, {x.shape(0), x.shape(1), plan.outputs()});
  for (size_t i = 0; const TensorSpec& spec : cell.spec().state.leaves()) {
    prepare("result.state", result.state, i++, {pass.lengths.batch(), spec.shape()[1]});
  }
  plan.reserve(pass.lengths, pass.workspace);
  for (auto& [output, tensor] : fresh) *output = std::move(tensor);

  ++pass.workspace.run_count;
  plan.run({pass.reverse, buffer_of<const float>(x, time_major),
            buffer_of<float>(result.outputs.leaf(), time_major), initial, result.state.leaves(),
            stop_at},
           pass.lengths, pass.workspace);
}

// A run that its deadline may stop goes into fresh tensors, so that `result` stays as it was.
void run_fused(const CellImpl& cell, const FusedPlan& plan, const Tensor& inputs,
               const Nest<Tensor>& state, const Pass& pass, bool time_major, RnnResult& result) {
  constexpr double kMinWorkToInterrupt = 1e7;  // multiply-adds, which take under a millisecond
  constexpr double kOverheadPerStep = 2000;    // in multiply-adds, beyond the matmuls
  const auto steps = static_cast<double>(pass.lengths.batch() * pass.lengths.longest());
  const double multiply_adds = steps * static_cast<double>(plan.weights());
  WorkBudget::spend(multiply_adds);
  const std::chrono::steady_clock::time_point end = Deadline::end();
  if (end == std::chrono::steady_clock::time_point::max() || !plan.device.is_cpu() ||
      multiply_adds + kOverheadPerStep * steps < kMinWorkToInterrupt)
    return run_kernels(cell, plan, inputs, state, pass, time_major, result);
  RnnResult values;
  run_kernels(cell, plan, inputs, state, pass, time_major, values, &end);
  Deadline::check();
  deliver(std::move(values), result);
}

// Empty unless the cell has already compiled plans for these inputs.
graph::StepPlans compiled_plans(const CellImpl& cell, const Nest<Tensor>& inputs, int64_t batch) {
  const CompiledCell* compiled = cell.as_compiled();
  return compiled != nullptr ? compiled->find_plans(inputs, batch) : graph::StepPlans();
}

bool is_being_recorded(const Nest<Tensor>& inputs, const RnnOptions& options) {
  return any_recorded(inputs.leaves()) || any_recorded(options.initial_state.leaves()) ||
         is_recorded(options.lengths);
}

RnnResult record_fused(const Cell& cell, const FusedPlan& plan, const Tensor& inputs,
                       const RnnOptions& options) {
  const Tensor x = options.time_major ? inputs : swap_axes(inputs, 0, 1);
  Tensor lengths = options.lengths;
  if (is_recorded(lengths)) {
    check_lengths(lengths, x.shape(1));
  } else {
    Lengths known;
    known.assign(lengths, x.shape(0), x.shape(1));
    if (known.is_full()) lengths = {};
  }
  check_initial_state("initial_state", cell.spec().state, options.initial_state, x.shape(1),
                      x.device());
  // An initial value is one row, broadcast as a view, because the time rules record batches of
  // millions of rows.
  const auto for_each_row = [&](const Tensor& leaf) {
    return broadcast_to(leaf, leaf.shape().without_axis(0).with_axis(0, x.shape(1)));
  };
  const Nest<Tensor> start =
      map_structure(for_each_row, complete_state(cell, options.initial_state, 1, x.device()));
  RnnResult result{{}, none_like(start.structure())};
  const Tensor y = plan.record(x, lengths, options.reverse, start.leaves(), result.state.leaves());
  result.outputs = options.time_major ? y : swap_axes(y, 0, 1);
  return result;
}

}  // namespace

void Workspace::leave_compiling_to_caller(const Cell& cell) { prepared = &CellImpl::of(cell); }

RnnResult run_cell(const Cell& cell, const Nest<Tensor>& inputs, const Nest<Tensor>& state,
                   const Pass& pass) {
  const CellImpl& impl = CellImpl::of(cell);
  check_sequence(impl, inputs, true);
  const FusedPlan* plan = plan_for(impl, inputs, state, pass);
  if (plan == nullptr) return impl.run(inputs, state, pass);
  RnnResult result;
  run_fused(impl, *plan, inputs.leaf(), state, pass, true, result);
  return result;
}

Step step_fused(const CellImpl& cell, const FusedPlan& plan, const Tensor& input,
                const Nest<Tensor>& state) {
  require(input.device() == plan.device, "input: expected a tensor on {}, got {}", plan.device,
          input);
  Workspace workspace;
  workspace.lengths.assign({}, 1, input.shape(0));
  RnnResult result;
  run_fused(cell, plan, expand_dims(input, 0), state, {workspace.lengths, false, workspace}, true,
            result);
  return {result.state.leaves().back(), std::move(result.state)};
}

bool run_on_rows(const Cell& cell, const Nest<Tensor>& inputs, const Tensor& lengths,
                 const graph::StateRows& state, Workspace& workspace, RnnResult& result) {
  const CellImpl& impl = CellImpl::of(cell);
  check_sequence(impl, inputs, true);
  const Tensor& first = inputs.leaves()[0];
  graph::StepPlans plans = compiled_plans(impl, inputs, first.shape(1));
  if (plans.step == nullptr || is_traced(lengths)) return false;
  workspace.lengths.assign(lengths, first.shape(0), first.shape(1));
  check_destinations(result, impl.spec(), inputs, {});
  return run_plan(impl, std::move(plans), inputs, state, {workspace.lengths, false, workspace},
                  true, result);
}

void run_rnn(const Cell& cell, const Nest<Tensor>& inputs, const RnnOptions& options,
             Workspace& workspace, RnnResult& result) {
  const CellImpl& impl = CellImpl::of(cell);
  const bool time_major = options.time_major;
  check_sequence(impl, inputs, time_major);
  if (const auto& plan = impl.plan();
      plan && !options.mask.defined() && is_being_recorded(inputs, options)) {
    result = record_fused(cell, *plan, inputs.leaf(), options);
    return;
  }
  const Tensor& first = inputs.leaves()[0];
  const int64_t batch = first.shape(time_major ? 1 : 0);
  const Device device = first.device();
  assign_lengths(options, first, workspace.lengths);
  check_initial_state("initial_state", impl.spec().state, options.initial_state, batch, device);
  check_destinations(result, impl.spec(), inputs, options.initial_state);

  const FlushDenormals flush;
  const Pass pass{workspace.lengths, options.reverse, workspace};
  if (const FusedPlan* plan = plan_for(impl, inputs, options.initial_state, pass)) {
    return run_fused(impl, *plan, first, options.initial_state, pass, time_major, result);
  }
  const Nest<Tensor> state = complete_state(cell, options.initial_state, batch, device);
  // `impl.run` would use the plan too, but would write into new tensors instead of `result`.
  if (workspace.prepared == &impl && pass.lengths.is_unmasked() && !any_traced(state.leaves())) {
    if (auto plans = compiled_plans(impl, inputs, batch);
        plans.step != nullptr &&
        run_plan(impl, std::move(plans), inputs, {state.leaves()}, pass, time_major, result))
      return;
  }
  RnnResult values = impl.run(time_major ? inputs : transpose_batch_time(inputs), state, pass);
  if (!time_major) values.outputs = transpose_batch_time(values.outputs);
  if (workspace.serves_a_host) {
    for (Tensor& leaf : values.outputs.leaves()) leaf = leaf.contiguous();
    for (Tensor& leaf : values.state.leaves()) leaf = leaf.contiguous();
    synchronize(device);  // so that a late GPU error is thrown before `result` changes
  }
  deliver(std::move(values), result);
}

}  // namespace nestrnn::internal
