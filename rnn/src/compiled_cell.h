#pragma once

#include <optional>
#include <string>

#include "graph/internal/plan.h"
#include "nestrnn/nest/small_vector.h"
#include "rnn/src/cell_impl.h"
#include "rnn/src/object_pool.h"

namespace nestrnn::internal {

/// A cell that runs as plans for many streams where it has them, and otherwise as `fallback`.
class CompiledCell : public CellImpl {
 public:
  using CellImpl::CellImpl;

  /// Compiles for these inputs, if that is worthwhile. Each leaf has `leading_axes` axes before the
  /// axes of one step of one stream. Inputs that don't fit are ignored. `destination` is the device
  /// that the inputs will be copied to, if any.
  virtual void prepare(const Nest<Tensor>& inputs, int leading_axes,
                       std::optional<Device> destination) const = 0;

  /// Throws if a chunk [steps, ...] of these shapes can't run, in cases that the spec doesn't
  /// catch.
  virtual void check_shapes(const Nest<Tensor>& /*chunk*/) const {}

  /// The plans for inputs whose two leading axes are the steps and the batch. Never compiles.
  virtual graph::StepPlans find_plans(const Nest<Tensor>& inputs, int64_t batch) const = 0;

  virtual std::optional<std::string> describe_plan(std::span<const TensorSpec> /*given*/) const {
    return std::nullopt;
  }

  const CompiledCell* as_compiled() const final { return this; }
  Step step(const Nest<Tensor>& input, const Nest<Tensor>& state) const final;
  RnnResult run(const Nest<Tensor>& inputs, const Nest<Tensor>& state,
                const Pass& pass) const final;

  /// `dynamic_rnn`, in a pooled workspace whose memory an earlier call has already touched.
  RnnResult run_with_spare_workspace(const Cell& self, const Nest<Tensor>& inputs,
                                     const RnnOptions& options) const;

 protected:
  /// The specs of one step of one stream.
  struct Signature {
    detail::SmallVector<TensorSpec, 4> rows;
    Device device;
    int64_t calls = 0;  // steps times streams; 0 if the inputs don't fit, or no plan can read them
  };
  Signature signature_of(const Nest<Tensor>& inputs, int leading_axes) const;

  virtual const Cell& fallback() const = 0;

 private:
  ObjectPool<Workspace> workspaces_;  // for calls that bring no workspace
};

/// Runs the steps, and writes `result.outputs`. If `state.heads` is null, it also writes
/// `result.state`; otherwise the next state is left in `pass.workspace.stepper`. If `state` has
/// `next_rows`, the next state goes to those rows. Returns false, with `result` unchanged, if the
/// steps have to run eagerly after all.
bool run_plan(const CellImpl& cell, graph::StepPlans plans, const Nest<Tensor>& inputs,
              const graph::StateRows& state, const Pass& pass, bool time_major, RnnResult& result);

}  // namespace nestrnn::internal
