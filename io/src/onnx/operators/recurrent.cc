// LSTM, GRU and RNN.
#include <array>

#include "core/internal/row_ops.h"
#include "io/src/onnx/operators/recurrent_cells.h"
#include "io/src/onnx/regions.h"
#include "nest/internal/checks.h"
#include "nestrnn/core/ops.h"
#include "rnn/internal/equations.h"

namespace nestrnn::internal::onnx {
namespace {

enum Input : uint8_t { x, w, r, bias, lengths, initial_h, initial_c, peepholes };

class Recurrent {
 public:
  explicit Recurrent(Node& node) : settings_(node), direction_axis_(node.flag("layout") ? 1 : 0) {
    if (!node.knows({w, r, bias, peepholes})) return;
    const auto weight = [&](size_t i) {
      return node.has_input(i) ? node.constant(i).to(node.device()) : Tensor();
    };
    known_ = node.packed(
        {node.constant(w), node.constant(r), node.constant(bias), node.constant(peepholes)},
        settings_.text(), [&] {
          return recurrent_cell(settings_, weight(w), weight(r), weight(bias), weight(peepholes));
        });
    if (!is_fused(*known_)) return;  // a region runs the node with its inputs as they are
    node.has_packed(w);
    node.has_packed(r);
  }

  Tensor operator()(Call& in) const {
    const auto depends_on_data = [&](std::initializer_list<size_t> inputs) {
      return std::ranges::any_of(inputs, [&](size_t i) { return is_recorded(in[i]); });
    };
    if (depends_on_data({w, r, bias, peepholes})) return as_region(in, "its weights are an input");
    const Cell cell =
        known_ ? *known_ : recurrent_cell(settings_, in[w], in[r], in[bias], in[peepholes]);
    if (depends_on_data({x, lengths, initial_h, initial_c}) && !is_fused(cell))
      return as_region(in, "the fused kernels lack its dtype, clip or activations");
    return run(cell, in);
  }

 private:
  size_t leaves_per_direction() const { return carries_c(settings_.kind) ? 2 : 1; }

  // The index among the state's leaves of a direction's h (`part` 0) or c (`part` 1).
  size_t leaf_of(int64_t direction, size_t part) const {
    return (direction + 1) * leaves_per_direction() - 1 - part;
  }

  Nest<Tensor> initial_state(const Cell& cell, const Call& in) const {
    Nest<Tensor> state = none_like(cell.spec().state.structure());
    for (size_t part = 0; part < leaves_per_direction(); ++part) {
      const Tensor& given = in[initial_h + part];
      if (!given.defined()) continue;
      require(given.rank() == 3 && given.shape(direction_axis_) == settings_.directions,
              "expected an initial state for {} directions, got {}", settings_.directions, given);
      for (int64_t direction = 0; direction < settings_.directions; ++direction)
        state.leaves()[leaf_of(direction, part)] = index_along(given, direction_axis_, direction);
    }
    return state;
  }

  Tensor as_region(const Call& in, std::string reason) const {
    require(in[x].rank() == 3 && in[r].rank() == 3, "expected three axes, got {} and {}", in[x],
            in[r]);
    const Shape rows{in[x].shape(1 - direction_axis_), in[r].shape(2)};
    const Shape state = rows.with_axis(direction_axis_, settings_.directions);
    const TensorSpec y(state.with_axis(direction_axis_, in[x].shape(direction_axis_)),
                       in[x].dtype());
    const TensorSpec h(state, in[x].dtype());
    record_as_region(in, std::move(reason), std::array{y, h, h});
    return {};
  }

  Tensor run(const Cell& cell, Call& in) const {
    Frame& frame = in.frame();
    // Count runs of the graph, so that each node alternates its sweep order whatever the number of
    // recurrent nodes.
    frame.workspace.run_count = frame.runs;
    RnnResult result;
    run_rnn(cell, in[x],
            {.lengths = in.size() > lengths ? in.value(lengths).tensor : Tensor(),
             .initial_state = initial_state(cell, in),
             .time_major = direction_axis_ == 0,
             .reverse = settings_.direction == "reverse"},
            frame.workspace, result);

    for (size_t part = 0; part < leaves_per_direction(); ++part) {
      if (!in.wants(1 + part)) continue;
      const auto leaf = [&](int64_t direction) {
        return result.state.leaves()[leaf_of(direction, part)];
      };
      in.set(1 + part, {settings_.directions == 1 ? expand_dims(leaf(0), direction_axis_)
                                                  : stack({leaf(0), leaf(1)}, direction_axis_)});
    }
    const Tensor& y = result.outputs.leaf();
    const Tensor by_direction = reshape(
        y, {y.shape(0), y.shape(1), settings_.directions, y.shape(2) / settings_.directions});
    return direction_axis_ == 0 ? swap_axes(by_direction, 1, 2) : by_direction;
  }

  RecurrentSettings settings_;
  int direction_axis_;  // in a state
  std::optional<Cell> known_;
};

NodeFunction lstm_gru_or_rnn(Node& node) { return Recurrent(node); }

constexpr auto kOperators = std::to_array<Operator>({
    {.name = "GRU",
     .make = lstm_gru_or_rnn,
     .inputs = 3,
     .optional_inputs = 3,
     .outputs = 2,
     .folds = false},
    {.name = "LSTM",
     .make = lstm_gru_or_rnn,
     .inputs = 3,
     .optional_inputs = 5,
     .outputs = 3,
     .folds = false},
    {.name = "RNN",
     .make = lstm_gru_or_rnn,
     .inputs = 3,
     .optional_inputs = 3,
     .outputs = 2,
     .folds = false},
});

}  // namespace

std::span<const Operator> recurrent_operators() { return kOperators; }

}  // namespace nestrnn::internal::onnx
