#pragma once

#include <memory>
#include <optional>
#include <utility>

#include "nestrnn/rnn/cell.h"
#include "rnn/internal/run.h"
#include "rnn/src/fused_plan.h"

namespace nestrnn::internal {

/// The settings of one pass over a sequence, which every layer of a stack shares.
struct Pass {
  const Lengths& lengths;
  bool reverse;
  Workspace& workspace;
};

class CompiledCell;

/// A selection from a batch that consists of `count` equal groups of consecutive rows, such as the
/// beams of a search.
struct RowGroups {
  Tensor kept;  // int64 indices of the selected groups
  int64_t count;
};

/// The rows of a batch whose results are needed, as int64 indices.
struct LiveRows {
  Tensor rows;
  Tensor positions;  // each batch row's index in `rows`; any valid index if it is not live
};

/// The implementation of a Cell. Its methods get arguments that fit the spec.
class CellImpl {
 public:
  explicit CellImpl(CellSpec spec) : spec_(std::move(spec)) {}
  virtual ~CellImpl() = default;

  template <class Impl, class... Args>
  static Cell make(Args&&... args) {
    return Cell(std::make_shared<const Impl>(std::forward<Args>(args)...));
  }

  static const CellImpl& of(const Cell& cell);

  const CellSpec& spec() const { return spec_; }

  /// Set if the cell can run wholly on the fused kernels, which `run_cell` then prefers to `run`.
  const std::optional<FusedPlan>& plan() const { return plan_; }

  /// The initial state that None stands for: each leaf is one row, or None for zeros.
  virtual Nest<Tensor> initial_row() const;

  virtual Step step(const Nest<Tensor>& input, const Nest<Tensor>& state) const = 0;

  /// See `needs_whole_sequence` and `strict_cell`.
  virtual bool needs_whole_sequence() const { return false; }
  virtual bool is_strict() const { return false; }

  virtual const CompiledCell* as_compiled() const { return nullptr; }

  /// A custom cell's step function, without the checks. Null for any other cell.
  virtual const Cell::StepFunction* step_function() const { return nullptr; }

  /// The cell `self`, restricted to the selected rows, after it has taken a step on the whole
  /// batch. Empty if the cell may mix rows, or may hold data for each row.
  virtual std::optional<Cell> for_rows(const Cell& self, const RowGroups& /*groups*/) const {
    return plan_ ? std::optional(self) : std::nullopt;
  }

  /// A step that needs to be right only for the `live` rows: any other row may get a live row's
  /// results. By default, fused layers skip the other rows.
  virtual Step step_live(const Cell& self, const Nest<Tensor>& input, const Nest<Tensor>& state,
                         const LiveRows& live) const;

  /// A whole time-major sequence. By default, step by step.
  virtual RnnResult run(const Nest<Tensor>& inputs, const Nest<Tensor>& state,
                        const Pass& pass) const;

 protected:
  void set_plan(FusedPlan plan) { plan_ = std::move(plan); }

 private:
  CellSpec spec_;
  std::optional<FusedPlan> plan_;
};

inline std::optional<Cell> for_rows(const Cell& cell, const RowGroups& groups) {
  return CellImpl::of(cell).for_rows(cell, groups);
}

inline Step step_live(const Cell& cell, const Nest<Tensor>& input, const Nest<Tensor>& state,
                      const LiveRows& live) {
  return CellImpl::of(cell).step_live(cell, input, state, live);
}

/// Runs a cell that is part of another cell over a time-major sequence, by its fastest path.
RnnResult run_cell(const Cell& cell, const Nest<Tensor>& inputs, const Nest<Tensor>& state,
                   const Pass& pass);

/// One step of a built-in cell that has a plan. Its output is the last leaf of its state.
Step step_fused(const CellImpl& cell, const FusedPlan& plan, const Tensor& input,
                const Nest<Tensor>& state);

template <class T>
Nest<T> bidirectional_state(const Nest<T>& forward, const Nest<T>& backward) {
  return namedtuple<T>("Bidirectional", {{"fw", forward}, {"bw", backward}});
}

}  // namespace nestrnn::internal
