#include <algorithm>

#include "nest/internal/checks.h"
#include "nestrnn/rnn/cells.h"
#include "rnn/src/cell_impl.h"

namespace nestrnn {

using namespace internal;

namespace {

CellSpec spec_for(const std::vector<Cell>& cells) {
  require(!cells.empty(), "stack_cells: expected at least one cell, got none");
  std::vector<Nest<TensorSpec>> states;
  for (size_t i = 0; i < cells.size(); ++i) {
    const CellSpec& spec = cells[i].spec();
    if (i > 0 && spec.input) {
      check_compatible(fmt::format("stack_cells: the input of cell {}", i), *spec.input,
                       cells[i - 1].spec().output);
    }
    states.push_back(spec.state);
  }
  return {cells.front().spec().input, cells.back().spec().output, tuple_of(states)};
}

class StackCell final : public CellImpl {
 public:
  explicit StackCell(const std::vector<Cell>& cells) : CellImpl(spec_for(cells)), cells_(cells) {
    FusedPlan joined;
    for (const Cell& cell : cells) {
      const auto& plan = of(cell).plan();
      if (!plan || (!joined.layers.empty() && plan->device != joined.device)) return;
      joined.device = plan->device;
      joined.layers.insert(joined.layers.end(), plan->layers.begin(), plan->layers.end());
    }
    set_plan(std::move(joined));
  }

  Step step(const Nest<Tensor>& input, const Nest<Tensor>& state) const override {
    return chain<Step>(input, state, [](const Cell& cell, const auto& x, const auto& cell_state) {
      return cell(x, cell_state);
    });
  }

  Step step_live(const Cell& /*self*/, const Nest<Tensor>& input, const Nest<Tensor>& state,
                 const LiveRows& live) const override {
    return chain<Step>(input, state, [&](const Cell& cell, const auto& x, const auto& cell_state) {
      return internal::step_live(cell, x, cell_state, live);
    });
  }

  Nest<Tensor> initial_row() const override {
    detail::SmallVector<Tensor> leaves;
    for (const Cell& cell : cells_) {
      const Nest<Tensor> row = of(cell).initial_row();
      leaves.append(row.leaves());
    }
    return {spec().state.structure(), std::move(leaves)};
  }

  bool needs_whole_sequence() const override {
    return std::ranges::any_of(cells_, internal::needs_whole_sequence);
  }
  bool is_strict() const override {
    return std::ranges::any_of(cells_, [](const Cell& cell) { return of(cell).is_strict(); });
  }

  std::optional<Cell> for_rows(const Cell& /*self*/, const RowGroups& groups) const override {
    std::vector<Cell> parts;
    for (const Cell& cell : cells_) {
      std::optional<Cell> part = internal::for_rows(cell, groups);
      if (!part) return std::nullopt;
      parts.push_back(*std::move(part));
    }
    return stack_cells(parts);
  }

  // Layer by layer, so that each takes its own fastest path.
  RnnResult run(const Nest<Tensor>& inputs, const Nest<Tensor>& state,
                const Pass& pass) const override {
    return chain<RnnResult>(inputs, state,
                            [&](const Cell& cell, const auto& x, const auto& cell_state) {
                              return run_cell(cell, x, cell_state, pass);
                            });
  }

 private:
  template <class Result, class Apply>
  Result chain(Nest<Tensor> x, const Nest<Tensor>& state, const Apply& apply) const {
    detail::SmallVector<Tensor> leaves;
    for (size_t i = 0; i < cells_.size(); ++i) {
      try {
        auto [output, next] = apply(cells_[i], x, state[i]);
        x = std::move(output);
        leaves.append(next.leaves());
      } catch (const Error& error) {
        fail(error.code(), "cell {} of the stack: {}", i, error.what());
      }
    }
    return {std::move(x), {state.structure(), std::move(leaves)}};
  }

  std::vector<Cell> cells_;
};

}  // namespace

Cell stack_cells(const std::vector<Cell>& cells) { return CellImpl::make<StackCell>(cells); }

}  // namespace nestrnn
