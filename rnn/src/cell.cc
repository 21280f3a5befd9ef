#include "nestrnn/rnn/cell.h"

#include "core/internal/flush_denormals.h"
#include "nest/internal/checks.h"
#include "nest/internal/sequences.h"
#include "nestrnn/nest/tensors.h"
#include "rnn/src/cell_impl.h"

namespace nestrnn {

using namespace internal;

namespace {

class CustomCell : public CellImpl {
 public:
  CustomCell(CellSpec spec, Cell::StepFunction function)
      : CellImpl(std::move(spec)), function_(std::move(function)) {
    require(function_ != nullptr, "Cell: expected a step function, got an empty one");
    if (const auto& input = this->spec().input) check_batch_axis("Cell: input", *input, false);
    check_batch_axis("Cell: output", this->spec().output, true);
    check_batch_axis("Cell: state", this->spec().state, true);
  }

  Step step(const Nest<Tensor>& input, const Nest<Tensor>& state) const override {
    Step next = function_(input, state);
    const Tensor& leading = leading_leaf("input", input);
    check_fits("the cell's output", spec().output, leading.shape(0), next.output);
    check_device("the cell's output", next.output, leading.device());
    try {
      check_alike("the cell's new state", state, next.state);
    } catch (const Error& error) {
      fail(error.code(), "{}; return a state like the one given, as the cell's spec declares it",
           error.what());
    }
    return next;
  }

  const Cell::StepFunction* step_function() const override { return &function_; }

 private:
  Cell::StepFunction function_;
};

class StrictCell final : public CustomCell {
 public:
  using CustomCell::CustomCell;

  bool is_strict() const override { return true; }
};

}  // namespace

Cell internal::strict_cell(CellSpec spec, Cell::StepFunction step) {
  return CellImpl::make<StrictCell>(std::move(spec), std::move(step));
}

Device internal::weights_device(const Cell& cell) {
  const std::optional<FusedPlan>& plan = CellImpl::of(cell).plan();
  return plan ? plan->device : Device::cpu();
}

bool internal::is_fused(const Cell& cell) { return CellImpl::of(cell).plan().has_value(); }

bool internal::needs_whole_sequence(const Cell& cell) {
  return CellImpl::of(cell).needs_whole_sequence();
}

Cell::Cell(CellSpec spec, StepFunction step)
    : impl_(std::make_shared<CustomCell>(std::move(spec), std::move(step))) {}

const CellSpec& Cell::spec() const { return CellImpl::of(*this).spec(); }

Step Cell::operator()(const Nest<Tensor>& input, const Nest<Tensor>& state) const {
  const CellImpl& cell = CellImpl::of(*this);
  const Tensor& leading = leading_leaf("input", input);
  const int64_t batch = leading.shape(0);
  if (const auto& specs = cell.spec().input) check_fits("input", *specs, batch, input);
  check_rows("input", input, batch, leading.device());
  check_fits("state", cell.spec().state, batch, state);
  check_device("state", state, leading.device());
  const FlushDenormals flush;
  return cell.step(input, state);
}

Nest<Tensor> CellImpl::initial_row() const { return none_like(spec_.state.structure()); }

Step CellImpl::step_live(const Cell& self, const Nest<Tensor>& input, const Nest<Tensor>& state,
                         const LiveRows& live) const {
  if (!plan_) return self(input, state);
  const Step live_only = self(gather_states(input, live.rows), gather_states(state, live.rows));
  return {gather_states(live_only.output, live.positions),
          gather_states(live_only.state, live.positions)};
}

const CellImpl& CellImpl::of(const Cell& cell) {
  require(cell.impl_ != nullptr, "this Cell was moved from");
  return *cell.impl_;
}

}  // namespace nestrnn
