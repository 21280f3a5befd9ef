#pragma once

#include <memory>
#include <string>

#include "graph/internal/plan_cache.h"
#include "rnn/src/cell_impl.h"

namespace nestrnn::internal {

/// See `compiled_cell`.
class CompiledCell final : public CellImpl {
 public:
  CompiledCell(CellSpec spec, const graph::Function& function, std::string name, Device device,
               Nest<Tensor> first_row);

  /// Null for a cell of another kind.
  static const CompiledCell* from(const CellImpl& cell);

  /// The plan for inputs with so many axes before those of one step of one stream, or null. It
  /// takes any inputs, and has no plan for those that don't fit.
  std::shared_ptr<const graph::Plan> plan_for(const Nest<Tensor>& inputs, int leading_axes,
                                              bool may_compile) const;

  std::string describe_plan(std::span<const TensorSpec> given) const;

  Nest<Tensor> first_row() const override { return first_row_; }
  Step step(const Nest<Tensor>& input, const Nest<Tensor>& state) const override;
  bool is_strict() const override { return true; }
  RnnResult run(const Nest<Tensor>& inputs, const Nest<Tensor>& state,
                const Pass& pass) const override;

 private:
  std::vector<TensorSpec> declared_inputs() const;

  Device device_;
  Nest<Tensor> first_row_;
  Cell eager_;
  graph::PlanCache plans_;
};

/// Runs the steps, and writes `result.outputs`. If `state` has no heads, it writes `result.state`
/// too; otherwise that is left to `pass.workspace.stepper`.
void run_plan(const CellImpl& cell, std::shared_ptr<const graph::Plan> plan,
              const Nest<Tensor>& inputs, const graph::StateRows& state, const Pass& pass,
              bool time_major, RnnResult& result);

}  // namespace nestrnn::internal
