#pragma once

#include <memory>
#include <optional>
#include <utility>

#include "nestrnn/rnn/cell.h"
#include "rnn/internal/run.h"
#include "rnn/src/fused_plan.h"

namespace nestrnn::internal {

/// How to go through a sequence: what every layer of a stack shares.
struct Pass {
  const Lengths& lengths;
  bool reverse;
  Workspace& workspace;
};

class CompiledCell;

/// Some of the equal runs of rows that make up a batch, such as the beams of some words.
struct RowGroups {
  Tensor kept;  // int64 indices
  int64_t count;
};

/// The rows of a batch whose results are of use, as int64 indices.
struct LiveRows {
  Tensor rows;
  Tensor places;  // for each row of the batch, its place in `rows`, or any place if it has none
};

/// What stands behind a Cell. Its methods get arguments that fit the spec.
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

  /// What None stands for in each leaf of the state: one row, or None again for zeros.
  virtual Nest<Tensor> first_row() const;

  virtual Step step(const Nest<Tensor>& input, const Nest<Tensor>& state) const = 0;

  /// See `reads_backwards` and `strict_cell`.
  virtual bool reads_backwards() const { return false; }
  virtual bool is_strict() const { return false; }

  virtual const CompiledCell* as_compiled() const { return nullptr; }

  /// A custom cell's, without the checks. Null for any other.
  virtual const Cell::StepFunction* step_function() const { return nullptr; }

  /// The cell `self` for a batch of these rows alone, after a step on all of them. None if it may
  /// mix rows, or hold something for each.
  virtual std::optional<Cell> for_rows(const Cell& self, const RowGroups& /*groups*/) const {
    return plan_ ? std::optional(self) : std::nullopt;
  }

  /// A step in which the other rows may get any live row's results. By default, fused layers skip
  /// them.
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

/// Runs a cell that is part of another over a time-major sequence, the fastest way that it has.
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
