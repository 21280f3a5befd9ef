// What the tests of streams share.
#pragma once

#include <array>

#include "support/cells.h"

namespace nestrnn::test {

using Ids = std::vector<StreamId>;

/// Three features in, five out.
inline Model small_model(const std::string& name = "small") {
  Weights draw;
  const Cell first = gru_cell(draw.recurrent(3, 3, 4));
  return Model(stack_cells({first, lstm_cell(draw.recurrent(4, 4, 5))}), {name});
}

/// Its state is no RNN's: the last 64 samples, and a counter. It refuses a negative sample.
inline Model window_model() {
  const CellSpec spec{
      per_row({1}), tuple(per_row({}), per_row({}, DType::int64)),
      dict<TensorSpec>({{"window", per_row({64})}, {"count", per_row({}, DType::int64)}})};
  const auto step = [](const Tensor& x, const Tensors& state) -> Step {
    if (reduce_any(less(x, 0)).item<bool>()) throw Error(ErrorCode::invalid_argument, "negative");
    const Tensor window = concat({slice(state["window"], 1, 1, 64), x}, 1);
    const Tensor count = state["count"] + 1;
    return {tuple(reduce_sum(window, {{1}}), count), dict({{"window", window}, {"count", count}})};
  };
  return Model({spec, step}, {"window"});
}

/// The outputs [T, ...] of one whole sequence [T, ...].
inline Tensors run_alone(const Model& model, const Tensors& x) {
  const auto add_row = [](const Tensor& leaf) { return expand_dims(leaf, 1); };
  return map_structure([](const Tensor& y) { return squeeze(y, 1); },
                       dynamic_rnn(model.cell(), map_structure(add_row, x)).outputs);
}

/// Steps one stream by a chunk [T, ...].
inline Tensors step_one(Streams& streams, StreamId id, const Tensor& x) {
  return map_structure([](const Tensor& y) { return squeeze(y, 1); },
                       streams.step(std::array{id}, expand_dims(x, 1)));
}

}  // namespace nestrnn::test
