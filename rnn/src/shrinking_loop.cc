#include "rnn/src/shrinking_loop.h"

#include <algorithm>

#include "nest/internal/checks.h"
#include "nestrnn/core/ops.h"
#include "nestrnn/nest/algorithms.h"
#include "nestrnn/nest/tensors.h"
#include "rnn/src/cell_impl.h"

namespace nestrnn::internal {
namespace {

// The batch shrinks once 1 / kShrinkRatio of its groups have finished, so that the total cost of
// copying stays linear.
constexpr int64_t kShrinkRatio = 16;

Tensor indices(const std::vector<int64_t>& values) {
  return Tensor::of<int64_t>(values, {std::ssize(values)});
}

// Empty unless skipping the idle rows saves more than gathering the live rows costs. With few rows,
// reading the weights dominates the time.
std::optional<LiveRows> live_rows(const Tensor& is_idle) {
  constexpr int64_t kMinRows = 12;
  constexpr int64_t kSkipRatio = 10;
  const int64_t batch = is_idle.size();
  if (batch < kMinRows) return std::nullopt;
  std::vector<int64_t> rows;
  std::vector<int64_t> positions;
  positions.reserve(batch);
  for (const bool idle : is_idle.to_vector<bool>()) {
    if (!idle) rows.push_back(std::ssize(positions));
    positions.push_back(idle ? 0 : std::ssize(rows) - 1);
  }
  if (rows.empty() || (batch - std::ssize(rows)) * kSkipRatio < batch) return std::nullopt;
  return LiveRows{indices(rows), indices(positions)};
}

// A cell that skips the rows which its loop says are idle.
class RowSkippingCell final : public CellImpl {
 public:
  RowSkippingCell(Cell cell, const std::optional<LiveRows>& live)
      : CellImpl(cell.spec()), cell_(std::move(cell)), live_(live) {}

  Nest<Tensor> initial_row() const override { return of(cell_).initial_row(); }

  Step step(const Nest<Tensor>& input, const Nest<Tensor>& state) const override {
    return live_ ? internal::step_live(cell_, input, state, *live_) : of(cell_).step(input, state);
  }

 private:
  Cell cell_;
  const std::optional<LiveRows>& live_;
};

// The start of one call of raw_rnn: the whole batch, or the rows that the previous call left
// unfinished.
struct Phase {
  Cell cell;
  LoopStep start;
  Tensor rows{};  // indices into the whole batch; undefined for all rows
};

// Empty if the current phase should continue.
std::optional<Phase> next_phase(const Phase& phase, const LoopStep& step, const Nest<Tensor>& state,
                                int64_t width) {
  const std::vector<bool> finished = step.finished.to_vector<bool>();
  const int64_t groups = std::ssize(finished) / width;
  std::vector<int64_t> live;
  for (int64_t group = 0; group < groups; ++group) {
    if (!finished[group * width]) live.push_back(group);
  }
  if (live.empty() || (groups - std::ssize(live)) * kShrinkRatio < groups) return std::nullopt;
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
                               const std::function<Tensor(const Nest<Tensor>&)>& is_idle,
                               const RawRnnOptions& options) {
  Phase phase{cell, loop_fn(0, {}, {}, {})};
  const int64_t batch = phase.start.finished.size();
  // On a GPU, reading which rows have finished would cost more than their work.
  const bool may_shrink =
      batch > width && phase.start.finished.device().is_cpu() && !is_transforming();
  bool may_skip = false;
  std::optional<LiveRows> live;
  RawRnnResult all;
  for (int64_t past = 0;;) {
    std::optional<Phase> next;
    const auto step = [&](int64_t time, const Nest<Tensor>& output, const Nest<Tensor>& state,
                          const Nest<Tensor>& loop_state) {
      LoopStep result = time == 0 ? phase.start : loop_fn(past + time, output, state, loop_state);
      // Skip rows only if the cell never mixes rows, which is known after its first step.
      if (may_shrink && past + time == 1)
        may_skip = for_rows(cell, {arange(1), batch / width}).has_value();
      if (may_skip) live = live_rows(is_idle(result.loop_state));
      if (may_shrink && time > 0)
        next = next_phase(phase, result, is_none(result.state) ? state : result.state, width);
      if (next) result.finished = logical_or(result.finished, true);
      return result;
    };
    const RawRnnResult run =
        raw_rnn(CellImpl::make<RowSkippingCell>(phase.cell, live), step, options);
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
