#include "nest/internal/checks.h"
#include "nestrnn/core/layout.h"
#include "nestrnn/nest/algorithms.h"
#include "nestrnn/rnn/cells.h"
#include "rnn/src/cell_impl.h"

namespace nestrnn {

using namespace internal;

namespace {

TensorSpec joined_spec(const TensorSpec& fw, const TensorSpec& bw) {
  Shape shape = fw.shape();
  require(shape.rank() >= 2 && bw.shape().rank() >= 2 && fw.dtype() == bw.dtype() &&
              shape.without_axis(1) == bw.shape().without_axis(1),
          "can't join the outputs {} and {} on axis 1", fw, bw);
  const bool known = shape[1] != kUnknown && bw.shape()[1] != kUnknown;
  shape[1] = known ? shape[1] + bw.shape()[1] : kUnknown;
  return TensorSpec(shape, fw.dtype());
}

CellSpec spec_for(const CellSpec& fw, const CellSpec& bw) {
  if (fw.input && bw.input) check_compatible("the backward cell's input", *fw.input, *bw.input);
  check_structure("the backward cell's output", fw.output.structure(), bw.output.structure());
  return {fw.input ? fw.input : bw.input, map_structure(joined_spec, fw.output, bw.output),
          bidirectional_state(fw.state, bw.state)};
}

bool is_one_kernel(const FusedPlan& plan) {
  return plan.layers.size() == 1 && plan.layers[0].size() == 1;
}

class BidirectionalCell final : public CellImpl {
 public:
  BidirectionalCell(const Cell& forward, const Cell& backward)
      : CellImpl(spec_for(forward.spec(), backward.spec())),
        forward_(forward),
        backward_(backward) {
    const auto& fw = of(forward).plan();
    const auto& bw = of(backward).plan();
    if (!fw || !bw || !is_one_kernel(*fw) || !is_one_kernel(*bw) || fw->device != bw->device)
      return;
    FusedLayer layer{fw->layers[0][0], bw->layers[0][0]};
    layer[1].backward = true;
    set_plan({{layer}, fw->device});
  }

  Nest<Tensor> initial_row() const override {
    return bidirectional_state(of(forward_).initial_row(), of(backward_).initial_row());
  }

  bool needs_whole_sequence() const override { return true; }

  Step step(const Nest<Tensor>& /*input*/, const Nest<Tensor>& /*state*/) const override {
    fail(ErrorCode::unsupported,
         "a bidirectional cell can't take a single step: it needs the whole sequence");
  }

  RnnResult run(const Nest<Tensor>& inputs, const Nest<Tensor>& state,
                const Pass& pass) const override {
    const RnnResult fw = run_cell(forward_, inputs, state[0], pass);
    const RnnResult bw =
        run_cell(backward_, inputs, state[1], {pass.lengths, !pass.reverse, pass.workspace});
    const auto join = [](const Tensor& a, const Tensor& b) { return concat({a, b}, 2); };
    return {map_structure(join, fw.outputs, bw.outputs), bidirectional_state(fw.state, bw.state)};
  }

 private:
  Cell forward_;
  Cell backward_;
};

}  // namespace

Cell bidirectional_cell(const Cell& forward, const Cell& backward) {
  return with_context("bidirectional_cell",
                      [&] { return CellImpl::make<BidirectionalCell>(forward, backward); });
}

}  // namespace nestrnn
