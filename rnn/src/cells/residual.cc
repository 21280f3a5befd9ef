#include "nest/internal/checks.h"
#include "nestrnn/core/elementwise.h"
#include "nestrnn/nest/algorithms.h"
#include "nestrnn/rnn/cells.h"
#include "rnn/src/cell_impl.h"
#include "rnn/src/steps.h"

namespace nestrnn {

using namespace internal;

namespace {

constexpr std::string_view kOutput = "residual_cell: to add to the input, the output";

Nest<Tensor> add_input(const Nest<Tensor>& input, const Nest<Tensor>& output) {
  check_alike(kOutput, input, output);
  return map_structure([](const Tensor& a, const Tensor& b) { return a + b; }, input, output);
}

class ResidualCell final : public CellImpl {
 public:
  explicit ResidualCell(const Cell& inner) : CellImpl(inner.spec()), inner_(inner) {
    if (const auto& input = spec().input) check_compatible(kOutput, *input, spec().output);
  }

  Step step(const Nest<Tensor>& input, const Nest<Tensor>& state) const override {
    Step next = of(inner_).step(input, state);
    return {add_input(input, next.output), std::move(next.state)};
  }

  Step step_live(const Cell& /*self*/, const Nest<Tensor>& input, const Nest<Tensor>& state,
                 const LiveRows& live) const override {
    Step next = internal::step_live(inner_, input, state, live);
    return {add_input(input, next.output), std::move(next.state)};
  }

  std::optional<Cell> for_rows(const Cell& /*self*/, const RowGroups& groups) const override {
    const std::optional<Cell> part = internal::for_rows(inner_, groups);
    return part ? std::optional(residual_cell(*part)) : std::nullopt;
  }

  Nest<Tensor> initial_row() const override { return of(inner_).initial_row(); }
  bool needs_whole_sequence() const override { return of(inner_).needs_whole_sequence(); }
  bool is_strict() const override { return of(inner_).is_strict(); }

  RnnResult run(const Nest<Tensor>& inputs, const Nest<Tensor>& state,
                const Pass& pass) const override {
    RnnResult result = run_cell(inner_, inputs, state, pass);
    return {add_input(zero_padding(inputs, pass.lengths), result.outputs), std::move(result.state)};
  }

 private:
  Cell inner_;
};

}  // namespace

Cell residual_cell(const Cell& cell) { return CellImpl::make<ResidualCell>(cell); }

}  // namespace nestrnn
