#pragma once

#include <optional>
#include <string>

#include "graph/internal/plan.h"
#include "nestrnn/nest/small_vector.h"
#include "rnn/src/cell_impl.h"
#include "rnn/src/spares.h"

namespace nestrnn::internal {

/// A cell that runs as plans for many streams where it has them, and otherwise as `fallback`.
class CompiledCell : public CellImpl {
 public:
  using CellImpl::CellImpl;

  /// Compiles for inputs with so many axes before those of one step of one stream, if that pays. It
  /// takes any inputs, and does nothing for those that don't fit. `destination` is the device that
  /// they will be copied to, if any.
  virtual void prepare(const Nest<Tensor>& inputs, int leading_axes,
                       std::optional<Device> destination) const = 0;

  /// Throws if no chunk [steps, ...] of these shapes can run, where the spec alone doesn't tell.
  virtual void check_shapes(const Nest<Tensor>& /*chunk*/) const {}

  /// For inputs with two such axes, one of which is `batch`. It never compiles.
  virtual graph::StepPlans find_plans(const Nest<Tensor>& inputs, int64_t batch) const = 0;

  virtual std::optional<std::string> describe_plan(std::span<const TensorSpec> /*given*/) const {
    return std::nullopt;
  }

  const CompiledCell* as_compiled() const final { return this; }
  Step step(const Nest<Tensor>& input, const Nest<Tensor>& state) const final;
  RnnResult run(const Nest<Tensor>& inputs, const Nest<Tensor>& state,
                const Pass& pass) const final;

  /// `dynamic_rnn`, in memory that the last call has touched.
  RnnResult run_with_spare_workspace(const Cell& self, const Nest<Tensor>& inputs,
                                     const RnnOptions& options) const;

 protected:
  /// The specs of one step of one stream.
  struct Signature {
    detail::SmallVector<TensorSpec, 4> rows;
    Device device;
    int64_t calls = 0;  // none if the inputs don't fit, or no plan could read them
  };
  Signature signature_of(const Nest<Tensor>& inputs, int leading_axes) const;

  virtual const Cell& fallback() const = 0;

 private:
  Spares<Workspace> workspaces_;  // for calls that are given none
};

/// Runs the steps, and writes `result.outputs`. If `state` has no heads, it writes `result.state`
/// too; otherwise that is left to `pass.workspace.stepper`. If it has `next_rows`, those get it.
/// False, with `result` as it was, if the steps have to run eagerly after all.
bool run_plan(const CellImpl& cell, graph::StepPlans plans, const Nest<Tensor>& inputs,
              const graph::StateRows& state, const Pass& pass, bool time_major, RnnResult& result);

}  // namespace nestrnn::internal
