// The single entry point for running a whole sequence, shared by the loops and by sessions.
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
  /// An undefined `lengths` means that every row has all the steps. Reuses this object's memory.
  void assign(const Tensor& lengths, int64_t steps, int64_t batch);

  /// From bool [T, B], which is never read on the host.
  void assign_mask(const Tensor& mask);

  int64_t steps() const { return steps_; }
  int64_t batch() const { return batch_; }

  /// Every row has each step before `shortest`, and none has a step from `longest` on.
  int64_t shortest() const { return shortest_; }
  int64_t longest() const { return longest_; }
  bool is_full() const { return shortest_ == steps_; }

  /// Whether `rows` fully describes the lengths, with no mask. The fused kernels require that.
  bool is_unmasked() const { return !mask_.defined(); }

  /// The rows and their lengths, longest first. Empty if every row has all the steps.
  std::span<const RowLength> rows() const { return rows_; }

  /// int64 [B]: the number of leading steps that a reversed run reverses in each row.
  Tensor spans(Device device) const;

  /// bool [T, B]: true for the steps that each row has.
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

/// The scratch state of a run. Reusing a workspace makes later runs free of allocation.
struct Workspace {
  Lengths lengths;
  Tensor scratch;
  bool serves_a_host = false;        // results must be contiguous and synchronized
  int64_t run_count = 0;             // the kernels alternate their sweep order by it
  std::unique_ptr<ThreadPool> pool;  // null for the calling thread alone
  graph::Stepper stepper;
  const CellImpl* prepared = nullptr;  // runs of this cell never compile it

  /// Stops runs from compiling `cell`, for a caller that calls `prepare_plan` itself, outside its
  /// locks and deadlines.
  void leave_compiling_to_caller(const Cell& cell);
};

/// Whether the cell, or a part of it, needs the whole of a sequence at once.
bool needs_whole_sequence(const Cell& cell);

/// Fills in the cell's initial values wherever `state` is None, as a whole or in a leaf. The values
/// are zeros, unless a graph has its own. `state` must have been checked.
Nest<Tensor> complete_state(const Cell& cell, const Nest<Tensor>& state, int64_t batch,
                            Device device);

/// The device that holds a fused cell's weights; the CPU for any other cell.
Device weights_device(const Cell& cell);

/// A custom cell for which zeros may be an invalid input, such as a sample rate of 0. A finished
/// row gets the input of a live row instead of zeros.
Cell strict_cell(CellSpec spec, Cell::StepFunction step);

/// Whether the cell runs wholly on the fused kernels, and so is recorded as primitives of a plan.
bool is_fused(const Cell& cell);

/// A cell from a function of one stream. The function takes one row of each input leaf and then of
/// each state leaf, and returns the rows of the output and the state. It runs as a plan for each
/// shape that recurs, and otherwise eagerly. `name` is for the log. Each leaf of `initial_row` is
/// [1, ...], or None for zeros.
Cell compiled_cell(CellSpec spec, const graph::Function& function, std::string name, Device device,
                   const graph::CostLimits& limits, Nest<Tensor> initial_row);
bool is_compiled(const Cell& cell);

/// Tells a compiled cell that inputs [T, B, ...] are about to run, so that it compiles for them if
/// that is worthwhile. Does nothing for other cells, or for inputs that don't fit.
void prepare_plan(const Cell& cell, const Nest<Tensor>& inputs);

/// `prepare_plan` for one stream's chunk [steps, ...], which will be copied to `device`. Throws if
/// the cell fails for any chunk of that shape.
void prepare_for_chunk(const Cell& cell, const Nest<Tensor>& chunk, Device device);

/// Runs a compiled cell on time-major inputs, with the state in rows of a table, and writes
/// `result.outputs`. The next state is left in `workspace.stepper`, or on a GPU in
/// `state.next_rows`. Returns false, with nothing done, if the steps have to run eagerly.
bool run_on_rows(const Cell& cell, const Nest<Tensor>& inputs, const Tensor& lengths,
                 const graph::StateRows& state, Workspace& workspace, RnnResult& result);

/// `dynamic_rnn`, into `result`: see `Session::run_into`.
void run_rnn(const Cell& cell, const Nest<Tensor>& inputs, const RnnOptions& options,
             Workspace& workspace, RnnResult& result);

}  // namespace nestrnn::internal
