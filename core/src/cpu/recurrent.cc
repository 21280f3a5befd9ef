// Runs a layer over a whole sequence. Rows come sorted by length, so the active rows of each step
// are a prefix, and padding costs nothing. Rows run in blocks, which bounds the scratch memory.
#include <algorithm>
#include <array>
#include <optional>

#include "core/src/cpu/cpu_backend.h"
#include "core/src/cpu/recurrent_columns.h"
#include "core/src/cpu/recurrent_step.h"

namespace nestrnn::internal {
namespace {

constexpr int64_t kFloatsPerPage = 1024;

// Small input weights stay in the first-level cache, and would be pushed out by many rows of sums.
int64_t rows_per_chunk(const PackedMatrix& input) {
  return std::clamp<int64_t>(input.bytes() / 1024, 12, kRowBlock);
}

// Zeros fill the last vector, which the gates read whole.
void load_row(const float* state, int64_t row, int64_t width, float* to) {
  const int64_t given = state != nullptr ? width : 0;
  if (given > 0) std::copy_n(state + row * width, width, to);
  std::fill(to + given, to + round_up(width, 16), 0.F);
}

class CpuRecurrent final : public PackedRecurrent {
 public:
  explicit CpuRecurrent(const RecurrentLayer& layer)
      : step_(layer),
        inputs_(layer.inputs()),
        outputs_(layer.outputs()),
        cells_(layer.kind == CellKind::lstm ? layer.units() : 0),
        chunk_rows_(rows_per_chunk(step_.input_product())) {
    if (RecurrentColumns::suits(layer)) columns_.emplace(layer, step_);
  }

  int64_t scratch_size(int64_t steps, int64_t batch) const override {
    const int64_t rows = std::min(batch, kRowBlock);
    return rows * (2 * step_.state_stride() + step_.sums_stride()) +
           chunk_capacity(steps, rows) * (step_.sums_stride() + input_stride());
  }

  void unpack(RecurrentLayer& layer) const override { step_.unpack(layer); }

  bool can_split_units() const override {
    return step_.recurrent_bytes() >= 2 * kMinBytesPerThread;
  }

  void run(const RecurrentCall& call) const override {
    std::array<RowLength, kRowBlock> rows;
    int64_t next = call.part;
    int64_t left = call.parts == 1 ? call.batch : ceil_div(call.batch - call.part, call.parts);
    while (left > 0) {
      // Blocks of nearly equal size, so that the last is not tiny.
      const int64_t count = left <= kRowBlock ? left : ceil_div(left, ceil_div(left, kRowBlock));
      for (int64_t i = 0; i < count; ++i, next += call.parts) {
        rows[i] = call.rows.empty() ? RowLength{next, call.steps} : call.rows[next];
      }
      run_block(call, std::span(rows.data(), count));
      left -= count;
    }
  }

  double step_cycles(int64_t batch) const override { return step_.cycles(batch); }

  std::optional<double> column_step_cycles(int64_t columns) const override {
    return columns_ ? std::optional(columns_->step_cycles(columns)) : std::nullopt;
  }

  int64_t column_scratch_size() const override { return columns_ ? columns_->scratch_size() : 0; }

  void run_columns(const ColumnCall& call) const override {
    if (columns_) columns_->run(call);
  }

 private:
  using Block = std::span<const RowLength>;

  int64_t input_stride() const { return round_up(inputs_, 16) + 16; }

  int64_t chunk_capacity(int64_t steps, int64_t rows) const {
    return std::min(std::max(rows, chunk_rows_), steps * rows);
  }

  // The time index of a row's nth step.
  static int64_t time_of(const RecurrentCall& call, RowLength row, int64_t n) {
    return call.reverse ? row.length - 1 - n : n;
  }

  // Drops the rows that have ended before step n.
  static Block active_at(Block rows, int64_t n) {
    while (!rows.empty() && rows.back().length <= n) rows = rows.first(rows.size() - 1);
    return rows;
  }

  void run_block(const RecurrentCall& call, Block rows) const {
    const int64_t count = std::ssize(rows);
    const int64_t capacity = chunk_capacity(call.steps, count);
    float* unused = call.scratch;
    const auto take = [&](int64_t height, int64_t stride) {
      return Rows<float>{std::exchange(unused, unused + height * stride), stride};
    };
    const StepMemory memory{take(count, step_.state_stride()), take(count, step_.state_stride()),
                            take(count, step_.sums_stride())};
    const Rows<float> sums = take(capacity, step_.sums_stride());
    const Rows<float> gathered = take(capacity, input_stride());

    for (int64_t i = 0; i < count; ++i) {
      load_row(call.initial_h, rows[i].row, outputs_, memory.h[i]);
      if (cells_ > 0) load_row(call.initial_c, rows[i].row, cells_, memory.c[i]);
    }
    Block active = active_at(rows, 0);
    for (int64_t n = 0; !active.empty();) {
      if (call.stop_at != nullptr && std::chrono::steady_clock::now() >= *call.stop_at) return;
      const int64_t end = multiply_inputs(call, active, n, capacity, gathered, sums);
      for (int64_t used = 0; n < end; active = active_at(active, ++n)) {
        // Weights too large for the cache are swept in alternating directions, so that each sweep
        // starts on weights that are still cached.
        step_.advance(std::ssize(active), sums.from(used), memory,
                      {(n + call.run_index) % 2 == 0, call.pool});
        for (int64_t i = 0; const RowLength row : active) {
          std::copy_n(memory.h[i++], outputs_, call.y.at(time_of(call, row, n), row.row));
        }
        used += std::ssize(active);
      }
    }
    for (int64_t i = 0; i < count; ++i) {
      const auto [row, length] = rows[i];
      for (int64_t t = length; t < call.steps; ++t) std::fill_n(call.y.at(t, row), outputs_, 0.F);
      std::copy_n(memory.h[i], outputs_, call.final_h + row * outputs_);
      if (cells_ > 0) std::copy_n(memory.c[i], cells_, call.final_c + row * cells_);
    }
  }

  // Fills `sums` for as many steps from `first` on as fit, and returns the step after the last.
  int64_t multiply_inputs(const RecurrentCall& call, Block active, int64_t first, int64_t capacity,
                          Rows<float> gathered, Rows<float> sums) const {
    if (active.size() == 1) {  // one row's steps have a constant stride, so need no gathering
      const int64_t steps = std::min(capacity, active[0].length - first);
      const Rows<const float> x{call.x.at(time_of(call, active[0], first), active[0].row),
                                call.reverse ? -call.x.step_stride : call.x.step_stride};
      step_.input_product().multiply(steps, x, sums, {call.run_index % 2 == 0, call.pool});
      return first + steps;
    }
    // The rows of one step need no gathering either, unless they would all fall into one cache set.
    if (call.rows.empty() && 2 * std::ssize(active) > capacity &&
        call.parts * call.x.row_stride % kFloatsPerPage != 0) {
      const Rows<const float> x{call.x.at(time_of(call, active[0], first), active[0].row),
                                call.parts * call.x.row_stride};
      step_.input_product().multiply(std::ssize(active), x, sums, {.pool = call.pool});
      return first + 1;
    }
    int64_t n = first;
    int64_t used = 0;
    for (; !active.empty() && used + std::ssize(active) <= capacity;
         active = active_at(active, ++n)) {
      for (const RowLength row : active) {
        std::copy_n(call.x.at(time_of(call, row, n), row.row), inputs_, gathered[used++]);
      }
    }
    step_.input_product().multiply(used, gathered.read_only(), sums, {.pool = call.pool});
    return n;
  }

  RecurrentStep step_;
  int64_t inputs_;
  int64_t outputs_;
  int64_t cells_;
  int64_t chunk_rows_;
  std::optional<RecurrentColumns> columns_;
};

}  // namespace

std::unique_ptr<const PackedRecurrent> CpuBackend::pack(const RecurrentLayer& layer) const {
  return std::make_unique<CpuRecurrent>(layer);
}

}  // namespace nestrnn::internal
