#include "nestrnn/rnn/raw_rnn.h"

#include "core/internal/budgets.h"
#include "core/internal/flush_denormals.h"
#include "core/internal/trace.h"
#include "nest/internal/checks.h"
#include "nestrnn/core/ops.h"
#include "nestrnn/nest/algorithms.h"
#include "nestrnn/nest/specs.h"
#include "rnn/src/steps.h"

namespace nestrnn {

using namespace internal;

namespace {

Nest<TensorSpec> row_specs(const Nest<Tensor>& first_emit) {
  const auto for_any_batch = [](const TensorSpec& spec) {
    return has_rows(spec) ? per_row(spec.shape().without_axis(0), spec.dtype()) : spec;
  };
  return map_structure(for_any_batch, with_context("emit", [&] { return specs_of(first_emit); }));
}

RawRnnResult run(const Cell& cell, const LoopFunction& loop_fn, const RawRnnOptions& options) {
  require(loop_fn != nullptr, "expected a loop function, got an empty one");
  require(options.max_iterations >= 0, "expected max_iterations of 0 or more, got {}",
          options.max_iterations);
  std::optional<Nest<TensorSpec>> emitted = options.emit_spec;
  if (emitted) check_batch_axis("emit_spec", *emitted, true);
  LoopStep now = with_context("at time 0, when all three nests are None",
                              [&] { return loop_fn(0, {}, {}, {}); });
  require(TensorSpec({kUnknown}, DType::boolean).accepts(now.finished),
          "finished: expected bool[?], one for each row, got {}", now.finished);
  const int64_t batch = now.finished.size();
  const Device device = now.finished.device();
  require(is_none(now.emit),
          "emit: expected None at time 0, which follows no step; to tell its shape, set emit_spec");
  check_initial_state("the initial state", cell.spec().state, now.state, batch, device);
  now.state = complete_state(cell, now.state, batch, device);

  std::vector<Nest<Tensor>> emits;
  for (Tensor live = logical_not(now.finished); any_true(live);) {
    Deadline::check();
    const int64_t time = std::ssize(emits) + 1;
    if (time > options.max_iterations) {
      fail(ErrorCode::limit_exceeded, "some rows have not finished at max_iterations ({})",
           options.max_iterations);
    }
    check_rows("input", now.input, batch, device);
    Step step = cell(now.input, now.state);
    LoopStep next = loop_fn(time, step.output, step.state, now.loop_state);
    if (!is_none(next.emit)) step.output = std::move(next.emit);
    if (!is_none(next.state)) step.state = std::move(next.state);
    check_alike("finished", now.finished, next.finished);
    check_structure("the next input", now.input.structure(), next.input.structure());
    check_alike("the next state", now.state, step.state);
    if (!emitted) emitted = row_specs(step.output);
    check_fits("emit", *emitted, batch, step.output);
    check_device("emit", step.output, device);

    mask_step(live, now.state, step);
    if (is_batched(live) && !is_none(next.loop_state) && !is_none(now.loop_state)) {
      // Under vectorized_map, an example whose rows have all finished would have left the loop.
      check_alike("the next loop state", now.loop_state, next.loop_state);
      next.loop_state = where_leaves(reduce_any(live), next.loop_state, now.loop_state);
    }
    live = where(next.finished, false, live);
    emits.push_back(compact(std::move(step.output)));
    now.input = std::move(next.input);
    now.state = std::move(step.state);
    if (!is_none(next.loop_state)) now.loop_state = std::move(next.loop_state);
  }
  return {emits.empty() ? zero_steps(emitted.value_or(cell.spec().output), 0, batch, device)
                        : stack_nests("emit", emits),
          std::move(now.state), std::move(now.loop_state)};
}

}  // namespace

RawRnnResult raw_rnn(const Cell& cell, const LoopFunction& loop_fn, const RawRnnOptions& options) {
  const FlushDenormals flush;
  return with_context("raw_rnn", [&] { return run(cell, loop_fn, options); });
}

}  // namespace nestrnn
