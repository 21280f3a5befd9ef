#include "rnn/src/shrinking_loop.h"

#include <algorithm>

#include "nest/internal/checks.h"
#include "nestrnn/core/ops.h"
#include "nestrnn/nest/algorithms.h"
#include "nestrnn/nest/tensors.h"
#include "rnn/src/cell_impl.h"

namespace nestrnn::internal {
namespace {

// The batch shrinks once one group in so many has finished, so that copying stays linear.
constexpr int64_t kShareToShrink = 16;

Tensor indices(const std::vector<int64_t>& values) {
  return Tensor::of<int64_t>(values, {std::ssize(values)});
}

// Where a run of raw_rnn starts: with the whole batch, or with what the last run left of it.
struct Phase {
  Cell cell;
  LoopStep start;
  Tensor rows{};  // of the whole batch; None for all
};

// None if the present phase is to go on.
std::optional<Phase> next_phase(const Phase& phase, const LoopStep& step, const Nest<Tensor>& state,
                                int64_t width) {
  const std::vector<bool> finished = step.finished.to_vector<bool>();
  const int64_t groups = std::ssize(finished) / width;
  std::vector<int64_t> live;
  for (int64_t group = 0; group < groups; ++group) {
    if (!finished[group * width]) live.push_back(group);
  }
  if (live.empty() || (groups - std::ssize(live)) * kShareToShrink < groups) return std::nullopt;
  const Tensor kept = indices(live);
  std::optional<Cell> cell = for_rows(phase.cell, {kept, groups});
  if (!cell) return std::nullopt;
  const Tensor rows = reshape(expand_dims(kept, 1) * width + arange(width), {-1});
  return Phase{*std::move(cell),
               {.finished = gather(step.finished, rows),
                .input = gather_states(step.input, rows),
                .state = gather_states(state, rows),
                .loop_state = gather_states(step.loop_state, rows)},
               phase.rows.defined() ? gather(phase.rows, rows) : rows};
}

// `base`, with the slices of `part` at `rows` along `axis`.
Tensor with_rows(const Tensor& base, const Tensor& part, const Tensor& rows, int axis) {
  std::vector<int64_t> sources = arange(base.shape(axis)).to_vector<int64_t>();
  for (int64_t next = base.shape(axis); const int64_t row : rows.to_vector<int64_t>())
    sources[row] = next++;
  return gather(concat({base, part}, axis), indices(sources), axis);
}

}  // namespace

RawRnnResult shrinking_raw_rnn(const Cell& cell, const LoopFunction& loop_fn, int64_t width,
                               const RawRnnOptions& options) {
  Phase phase{cell, loop_fn(0, {}, {}, {})};
  const int64_t batch = phase.start.finished.size();
  // On a GPU, reading which rows have finished would cost more than their work.
  const bool may_shrink =
      batch > width && phase.start.finished.device().is_cpu() && !is_transforming();
  RawRnnResult all;
  for (int64_t past = 0;;) {
    std::optional<Phase> next;
    const auto step = [&](int64_t time, const Nest<Tensor>& output, const Nest<Tensor>& state,
                          const Nest<Tensor>& loop_state) {
      if (time == 0) return phase.start;
      LoopStep result = loop_fn(past + time, output, state, loop_state);
      if (may_shrink)
        next = next_phase(phase, result, is_none(result.state) ? state : result.state, width);
      if (next) result.finished = logical_or(result.finished, true);
      return result;
    };
    const RawRnnResult run = raw_rnn(phase.cell, step, options);
    if (phase.rows.defined()) {
      const auto join_steps = [&](const Tensor& earlier, const Tensor& part) {
        const Tensor idle = zeros(part.shape().without_axis(1).with_axis(1, batch), part.dtype());
        return concat({earlier, with_rows(idle, part, phase.rows, 1)}, 0);
      };
      const auto update = [&](const Tensor& base, const Tensor& part) {
        return with_rows(base, part, phase.rows, 0);
      };
      all.outputs = map_structure(join_steps, all.outputs, run.outputs);
      all.loop_state = map_structure(update, all.loop_state, run.loop_state);
    } else {
      all = {run.outputs, {}, run.loop_state};
    }
    if (!next) return all;
    past = all.outputs.leaves()[0].shape(0);
    phase = *std::move(next);
  }
}

}  // namespace nestrnn::internal
