#include "nestrnn/rnn/cell.h"

#include <algorithm>

#include "core/internal/flush_denormals.h"
#include "nest/internal/checks.h"
#include "rnn/src/cell_impl.h"

namespace nestrnn {

using namespace internal;

namespace {

class CustomCell final : public CellImpl {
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
    const Tensor& leading = leading_leaf(input);
    check_fits("the cell's output", spec().output, leading.shape(0), next.output);
    check_device("the cell's output", next.output, leading.device());
    check_alike("the cell's new state", state, next.state);
    return next;
  }

 private:
  Cell::StepFunction function_;
};

}  // namespace

Cell::Cell(CellSpec spec, StepFunction step)
    : impl_(std::make_shared<CustomCell>(std::move(spec), std::move(step))) {}

const CellSpec& Cell::spec() const { return CellImpl::of(*this).spec(); }

Step Cell::operator()(const Nest<Tensor>& input, const Nest<Tensor>& state) const {
  const CellImpl& cell = CellImpl::of(*this);
  const Tensor& leading = leading_leaf(input);
  const int64_t batch = leading.shape(0);
  if (const auto& specs = cell.spec().input) check_fits("input", *specs, batch, input);
  check_rows("input", input, batch, leading.device());
  check_fits("state", cell.spec().state, batch, state);
  check_device("state", state, leading.device());
  const FlushDenormals flush;
  return cell.step(input, state);
}

const CellImpl& CellImpl::of(const Cell& cell) {
  require(cell.impl_ != nullptr, "this Cell was moved from");
  return *cell.impl_;
}

const Tensor& internal::leading_leaf(const Nest<Tensor>& input) {
  require(!input.leaves().empty(), "input: expected at least one tensor, to tell the batch size");
  const Tensor& leaf = input.leaves()[0];
  if (!leaf.defined() || leaf.rank() == 0) fail_leaf("input", input, 0, "a tensor with rows");
  return leaf;
}

void internal::check_compatible(std::string_view root, const Nest<TensorSpec>& expected,
                                const Nest<TensorSpec>& actual) {
  check_structure(root, expected.structure(), actual.structure());
  const auto may_agree = [](int64_t a, int64_t b) {
    return a == b || a == kUnknown || b == kUnknown;
  };
  for (size_t i = 0; i < expected.leaves().size(); ++i) {
    const TensorSpec& a = expected.leaves()[i];
    const TensorSpec& b = actual.leaves()[i];
    if (a.dtype() == b.dtype() && std::ranges::equal(a.shape(), b.shape(), may_agree)) continue;
    fail(ErrorCode::invalid_argument, "{}: expected {}, got {}",
         leaf_name(root, expected.structure(), i), a, b);
  }
}

}  // namespace nestrnn
