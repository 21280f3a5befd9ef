#include "support/cells.h"

#include <cmath>

namespace nestrnn::test {
namespace {

Cell plain_lstm(Weights& w, int64_t inputs, int64_t units) {
  return lstm_cell(w.recurrent(4, inputs, units));
}

Cell plain_gru(Weights& w, int64_t inputs, int64_t units) {
  return gru_cell(w.recurrent(3, inputs, units));
}

Cell full_lstm(Weights& w, int64_t inputs, int64_t units) {
  const int64_t outputs = units / 2 + 1;
  const RecurrentWeights weights = w.recurrent(4, inputs, units, outputs);
  return lstm_cell(weights, {.projection = w({outputs, units}, 1 / std::sqrt(units)),
                             .peepholes = w({3, units}),
                             .forget_bias = 1,
                             .cell_clip = 0.75,
                             .projection_clip = 0.125});
}

Cell fused_stack(Weights& w, int64_t inputs, int64_t units) {
  return stack_cells({plain_gru(w, inputs, units + 3), plain_lstm(w, units + 3, units),
                      rnn_cell(w.recurrent(1, units, 2)), full_lstm(w, 2, units)});
}

Cell mixed_stack(Weights& w, int64_t inputs, int64_t units) {
  const Tensor weight = w({units, inputs}, 1 / std::sqrt(inputs));
  return stack_cells({Linear(weight, w({units})), residual_cell(plain_gru(w, units, units)),
                      plain_lstm(w, units, 5)});
}

Cell bidirectional_stack(Weights& w, int64_t inputs, int64_t units) {
  const std::vector<Cell> cells{plain_lstm(w, inputs, units), plain_gru(w, inputs, 3),
                                plain_gru(w, units + 3, units), plain_lstm(w, units + 3, units)};
  return stack_cells(
      {bidirectional_cell(cells[0], cells[1]), bidirectional_cell(cells[2], cells[3])});
}

}  // namespace

Cell sum_cell() {
  const TensorSpec number = per_row({1});
  return {{number, number, number},
          [](const Tensor& x, const Tensor& h) { return Step{h + x, h + x}; }};
}

Tensor Weights::operator()(const Shape& shape, double limit) {
  return cast(random_.uniform(shape, -limit, limit), dtype_).to(device_);
}

RecurrentWeights Weights::recurrent(int64_t gates, int64_t inputs, int64_t units, int64_t outputs) {
  const int64_t sums = gates * units;
  return {(*this)({sums, inputs}, 1 / std::sqrt(inputs)),
          (*this)({sums, outputs > 0 ? outputs : units}, 1 / std::sqrt(units)),
          (*this)({sums}, 0.5), (*this)({sums}, 0.5)};
}

Tensors Weights::state_for(const Cell& cell, int64_t batch) {
  return map_structure([&](const Tensor& zero) { return (*this)(zero.shape()); },
                       zero_state(cell, batch));
}

const std::vector<BuiltIn>& built_in_cells() {
  const Activation hard = Activation::hard_sigmoid();
  static const std::vector<BuiltIn> cells{
      {"rnn", [](Weights& w, int64_t i, int64_t u) { return rnn_cell(w.recurrent(1, i, u)); }},
      {"rnn_relu", [](Weights& w, int64_t i,
                      int64_t u) { return rnn_cell(w.recurrent(1, i, u), {Activation::relu()}); }},
      {"gru", plain_gru},
      {"gru_reset_before",
       [=](Weights& w, int64_t i, int64_t u) {
         return gru_cell(w.recurrent(3, i, u), {false, Activation::softsign(), hard});
       }},
      {"lstm", plain_lstm},
      {"lstm_linear",
       [=](Weights& w, int64_t i, int64_t u) {
         return lstm_cell(w.recurrent(4, i, u),
                          {.activation = Activation::linear(), .gate_activation = hard});
       }},
      {"lstm_everything", full_lstm},
      {"fused_stack", fused_stack},
      {"mixed_stack", mixed_stack},
      {"bidirectional_stack", bidirectional_stack, false},
  };
  return cells;
}

Tensor mixed_lengths(int64_t steps, int64_t batch) {
  const Tensor rows = arange(batch, DType::int32);
  return mod(rows * rows * 5 + rows * 2 + steps, steps + 1);
}

Tensors row_of(const Tensors& nest, int axis, int64_t row) {
  return map_structure([&](const Tensor& x) { return slice(x, axis, row, row + 1); }, nest);
}

}  // namespace nestrnn::test
