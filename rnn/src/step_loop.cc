// The generic loop, which works for any cell: one step at a time, on whole batches.
#include <algorithm>

#include "core/internal/budgets.h"
#include "nestrnn/core/ops.h"
#include "nestrnn/nest/algorithms.h"
#include "nestrnn/nest/specs.h"
#include "nestrnn/nest/tensors.h"
#include "rnn/src/cell_impl.h"
#include "rnn/src/steps.h"

namespace nestrnn::internal {
namespace {

// The output specs of a run in which no row takes a step. If the cell's spec leaves a size unknown,
// the cell takes one step on zeros to reveal it.
Nest<TensorSpec> idle_output(const CellImpl& cell, const Nest<Tensor>& inputs,
                             const Nest<Tensor>& state) {
  const auto has_unknown_size = [](const TensorSpec& spec) {
    return std::ranges::count(spec.shape(), kUnknown) > 1;
  };
  if (std::ranges::none_of(cell.spec().output.leaves(), has_unknown_size))
    return cell.spec().output;
  const auto blank_step = [](const Tensor& x) {
    return zeros(x.shape().without_axis(0), x.dtype(), x.device());
  };
  return specs_of(cell.step(map_structure(blank_step, inputs), state).output);
}

Nest<Tensor> repeat_live_row(const Tensor& live, const Nest<Tensor>& input) {
  const Tensor rows = arange(live.size(), DType::int64, live.device());
  return gather_states(input, where(live, rows, argmax(cast(live, DType::int32))));
}

RnnResult run_forward(const CellImpl& cell, const Nest<Tensor>& inputs, Nest<Tensor> state,
                      const Lengths& lengths, const Tensor& live) {
  const Device device = inputs.leaves()[0].device();
  if (lengths.longest() == 0) {
    return {zero_steps(idle_output(cell, inputs, state), lengths.steps(), lengths.batch(), device),
            state};
  }
  // Each step's output overwrites its input in `steps`.
  std::vector<Nest<Tensor>> steps = unstack_nest(inputs, lengths.steps());
  const std::vector<Tensor> live_at = live.defined() ? unstack(live) : std::vector<Tensor>();
  for (int64_t t = 0; t < lengths.longest(); ++t) {
    Deadline::check();
    const Tensor live_now = t < lengths.shortest() ? Tensor() : live_at[t];
    if (live_now.defined()) steps[t] = mask_input(live_now, steps[t]);
    if (live_now.defined() && cell.is_strict()) steps[t] = repeat_live_row(live_now, steps[t]);
    Step next = cell.step(steps[t], state);
    if (live_now.defined()) mask_step(live_now, state, next);
    steps[t] = compact(std::move(next.output));
    state = std::move(next.state);
  }
  if (lengths.longest() < lengths.steps()) {
    std::fill(steps.begin() + lengths.longest(), steps.end(), map_structure(zeros_like, steps[0]));
  }
  return {stack_nests("the cell's output", steps), std::move(state)};
}

}  // namespace

RnnResult CellImpl::run(const Nest<Tensor>& inputs, const Nest<Tensor>& state,
                        const Pass& pass) const {
  const Device device = inputs.leaves()[0].device();
  Tensor live = pass.lengths.is_full() ? Tensor() : pass.lengths.live(device);
  if (!pass.reverse) return run_forward(*this, inputs, state, pass.lengths, live);
  const Tensor lengths = pass.lengths.spans(device);
  if (live.defined()) live = reverse_sequence(live, lengths);
  RnnResult result = run_forward(*this, reverse_rows(inputs, lengths), state, pass.lengths, live);
  result.outputs = reverse_rows(result.outputs, lengths);
  // A scalar output has no rows, so it is reversed within the longest length.
  for (Tensor& leaf : result.outputs.leaves()) {
    if (leaf.rank() > 1) continue;
    const Tensor longest =
        reduce_max(concat({lengths, zeros({1}, DType::int64, device)}, 0), {.keep_dims = true});
    leaf = squeeze(reverse_sequence(expand_dims(leaf, 1), longest), 1);
  }
  return result;
}

}  // namespace nestrnn::internal
