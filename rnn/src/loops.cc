#include "nestrnn/rnn/loops.h"

#include "core/internal/row_ops.h"
#include "nest/internal/checks.h"
#include "nestrnn/rnn/cells.h"
#include "rnn/src/compiled_cell.h"
#include "rnn/src/steps.h"

namespace nestrnn {

using namespace internal;

namespace {

RnnResult run_once(const Cell& cell, const Nest<Tensor>& inputs, const RnnOptions& options) {
  if (const CompiledCell* compiled = CellImpl::of(cell).as_compiled())
    return compiled->run_with_spare_workspace(cell, inputs, options);
  Workspace workspace;
  RnnResult result;
  run_rnn(cell, inputs, options, workspace, result);
  return result;
}

StaticRnnResult run_steps(const Cell& cell, const std::vector<Nest<Tensor>>& inputs,
                          const RnnOptions& options) {
  require(!inputs.empty(), "inputs: expected at least one step, got none");
  RnnResult result = run_once(cell, stack_nests("inputs", inputs), options);
  return {unstack_nest(result.outputs, std::ssize(inputs)), std::move(result.state)};
}

}  // namespace

RnnResult dynamic_rnn(const Cell& cell, const Nest<Tensor>& inputs, const RnnOptions& options) {
  return with_context("dynamic_rnn", [&] { return run_once(cell, inputs, options); });
}

StaticRnnResult static_rnn(const Cell& cell, const std::vector<Nest<Tensor>>& inputs,
                           const StaticRnnOptions& options) {
  return with_context("static_rnn", [&] {
    return run_steps(
        cell, inputs,
        {.lengths = options.lengths, .initial_state = options.initial_state, .mask = options.mask});
  });
}

BidirectionalResult bidirectional_dynamic_rnn(const Cell& forward, const Cell& backward,
                                              const Nest<Tensor>& inputs,
                                              const BidirectionalOptions& options) {
  RnnResult fw = with_context("bidirectional_dynamic_rnn: forward", [&] {
    return run_once(
        forward, inputs,
        {options.lengths, options.initial_state_fw, options.time_major, false, options.mask});
  });
  RnnResult bw = with_context("bidirectional_dynamic_rnn: backward", [&] {
    return run_once(
        backward, inputs,
        {options.lengths, options.initial_state_bw, options.time_major, true, options.mask});
  });
  return {std::move(fw.outputs), std::move(bw.outputs), std::move(fw.state), std::move(bw.state)};
}

StaticBidirectionalResult static_bidirectional_rnn(const Cell& forward, const Cell& backward,
                                                   const std::vector<Nest<Tensor>>& inputs,
                                                   const StaticBidirectionalOptions& options) {
  return with_context("static_bidirectional_rnn", [&] {
    const auto start = [](const Cell& cell, const Nest<Tensor>& state) {
      return is_none(state) ? none_like(cell.spec().state.structure()) : state;
    };
    const Nest<Tensor> state = bidirectional_state(start(forward, options.initial_state_fw),
                                                   start(backward, options.initial_state_bw));
    StaticRnnResult both =
        run_steps(bidirectional_cell(forward, backward), inputs,
                  {.lengths = options.lengths, .initial_state = state, .mask = options.mask});
    return StaticBidirectionalResult{std::move(both.outputs), both.state[0], both.state[1]};
  });
}

std::vector<Nest<Tensor>> reverse_seq(const std::vector<Nest<Tensor>>& steps,
                                      const Tensor& lengths) {
  if (!lengths.defined() || steps.empty()) return {steps.rbegin(), steps.rend()};
  return with_context("reverse_seq", [&] {
    const Nest<Tensor> sequence = stack_nests("steps", steps);
    if (sequence.leaves().empty()) return steps;
    const Tensor& first = leading_leaf("steps[0]", steps[0]);
    check_lengths(lengths, first.shape(0));
    check_rows("steps[0]", steps[0], lengths.size(), first.device());
    return unstack_nest(reverse_rows(sequence, lengths.to(first.device())), std::ssize(steps));
  });
}

}  // namespace nestrnn
