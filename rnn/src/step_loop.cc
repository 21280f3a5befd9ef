// The loop that any cell can take: one step at a time, on whole batches.
#include "core/internal/row_ops.h"
#include "nestrnn/core/ops.h"
#include "nestrnn/nest/algorithms.h"
#include "rnn/src/cell_impl.h"
#include "rnn/src/steps.h"

namespace nestrnn::internal {
namespace {

RnnResult run_forward(const CellImpl& cell, const Nest<Tensor>& inputs, Nest<Tensor> state,
                      const Lengths& lengths) {
  const Device device = inputs.leaves()[0].device();
  if (lengths.longest() == 0) {
    return {zero_steps(cell.spec().output, lengths.steps(), lengths.batch(), device), state};
  }
  const Tensor live = lengths.rows().empty() ? Tensor() : live_steps(lengths, device);
  // Each step's output takes the place of its input.
  std::vector<Nest<Tensor>> steps = unstack_steps(inputs, lengths.steps());
  for (int64_t t = 0; t < lengths.longest(); ++t) {
    const Tensor live_now = t < lengths.shortest() ? Tensor() : index_along(live, 0, t);
    if (live_now.defined()) steps[t] = mask_input(live_now, steps[t]);
    Step next = cell.step(steps[t], state);
    if (live_now.defined()) mask_step(live_now, state, next);
    steps[t] = std::move(next.output);
    state = std::move(next.state);
  }
  if (lengths.longest() < lengths.steps()) {
    std::fill(steps.begin() + lengths.longest(), steps.end(), map_structure(zeros_like, steps[0]));
  }
  return {stack_steps("the cell's output", steps), std::move(state)};
}

}  // namespace

RnnResult CellImpl::run(const Nest<Tensor>& inputs, const Nest<Tensor>& state,
                        const Pass& pass) const {
  if (!pass.reverse) return run_forward(*this, inputs, state, pass.lengths);
  const Tensor lengths = pass.lengths.to_tensor(inputs.leaves()[0].device());
  RnnResult result = run_forward(*this, reverse_rows(inputs, lengths), state, pass.lengths);
  result.outputs = reverse_rows(result.outputs, lengths);
  return result;
}

}  // namespace nestrnn::internal
