// The one way in to a whole-sequence run, for the loops and for sessions.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/internal/packed.h"
#include "core/internal/thread_pool.h"
#include "graph/internal/stepper.h"
#include "nestrnn/rnn/loops.h"

namespace nestrnn::internal {

/// Which steps each row of a batch has.
class Lengths {
 public:
  /// `lengths` may be undefined. It reuses its memory.
  void assign(const Tensor& lengths, int64_t steps, int64_t batch);

  /// From bool [T, B], which is never read on the host.
  void assign_mask(const Tensor& mask);

  int64_t steps() const { return steps_; }
  int64_t batch() const { return batch_; }

  /// Every row has each step before `shortest`, and none has a step from `longest` on.
  int64_t shortest() const { return shortest_; }
  int64_t longest() const { return longest_; }
  bool is_full() const { return shortest_ == steps_; }

  /// Whether `rows` tells all, as the fused kernels need.
  bool is_plain() const { return !mask_.defined(); }

  /// Longest first; none if every row has all the steps.
  std::span<const RowLength> rows() const { return rows_; }

  /// int64 [B]: the steps from each row's first to its last, which a reversed run turns round.
  Tensor spans(Device device) const;

  /// bool [T, B].
  Tensor live(Device device) const;

 private:
  // Inside vectorized_map, where each example has lengths of its own.
  void assign_batched(const Tensor& lengths);

  int64_t steps_ = 0;
  int64_t batch_ = 0;
  int64_t shortest_ = 0;
  int64_t longest_ = 0;
  std::vector<RowLength> rows_;
  Tensor mask_;
  Tensor batched_;
};

/// What a run needs beside its arguments. One that is kept makes later runs free of allocation.
struct Workspace {
  Lengths lengths;
  Tensor scratch;
  bool serves_a_host = false;        // who gets results that are finished, and contiguous
  int64_t turn = 0;                  // counts the runs
  std::unique_ptr<ThreadPool> pool;  // null for the calling thread alone
  graph::Stepper stepper;
  const CellImpl* prepared = nullptr;  // a cell that its runs don't compile

  /// For a caller that has `prepare_plan` compile, outside of its locks and deadlines.
  void leave_compiling_to_caller(const Cell& cell);
};

/// Whether the cell, or a part of it, needs the whole of a sequence at once.
bool reads_backwards(const Cell& cell);

/// Puts the cell's first values wherever a state that has been checked is None, as a whole or in a
/// leaf. They are zeros, unless a graph has its own.
Nest<Tensor> complete_state(const Cell& cell, const Nest<Tensor>& state, int64_t batch,
                            Device device);

/// Where the weights of a built-in cell are; the CPU for any other.
Device home_of(const Cell& cell);

/// A custom cell for which zeros may be no valid input, as they are no sample rate. A finished row
/// gets the input of a live one.
Cell strict_cell(CellSpec spec, Cell::StepFunction step);

/// Whether the cell runs wholly on the fused kernels, and so is recorded as primitives of a plan.
bool is_fused(const Cell& cell);

/// A cell from a function of one stream, which takes a row of each leaf of the input and then of
/// the state, and gives those of the output and the state. It runs as a plan for each
/// shape that recurs, and otherwise eagerly. `name` is for the log. Each leaf of `first_row` is
/// [1, ...], or None for zeros.
Cell compiled_cell(CellSpec spec, const graph::Function& function, std::string name, Device device,
                   const graph::CostLimits& limits, Nest<Tensor> first_row);
bool is_compiled(const Cell& cell);

/// Tells a compiled cell of inputs [T, B, ...] that are about to run, and compiles for them if that
/// pays. It does nothing for other cells, or inputs that don't fit.
void prepare_plan(const Cell& cell, const Nest<Tensor>& inputs);

/// The same for one stream's chunk [steps, ...], which will be copied to `device`. Throws if the
/// cell fails for any chunk of that shape.
void prepare_for_chunk(const Cell& cell, const Nest<Tensor>& chunk, Device device);

/// Runs a compiled cell on time-major inputs from rows of a table, into `result.outputs`. The next
/// state waits in `workspace.stepper`, or on a GPU in `state.next_rows`. False, with nothing done,
/// if the steps have to run eagerly.
bool run_on_rows(const Cell& cell, const Nest<Tensor>& inputs, const Tensor& lengths,
                 const graph::StateRows& state, Workspace& workspace, RnnResult& result);

/// `dynamic_rnn`, into `result`: see `Session::run_into`.
void run_rnn(const Cell& cell, const Nest<Tensor>& inputs, const RnnOptions& options,
             Workspace& workspace, RnnResult& result);

}  // namespace nestrnn::internal
