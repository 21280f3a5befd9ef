// Recurrent models of the sizes that people deploy, with random weights.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <vector>

#include "nestrnn/nestrnn.h"

namespace nestrnn::bench {

struct Workload {
  const char* name;
  int64_t gates;  // 4 for an LSTM, 3 for a GRU
  int64_t layers, directions, features, hidden, batch, steps;
  bool ragged = false;

  int64_t inputs_of(int64_t layer) const { return layer == 0 ? features : directions * hidden; }

  /// For one row and step.
  double flops() const {
    const int64_t inputs = features + (layers - 1) * directions * hidden;
    return static_cast<double>(2 * directions * gates * hidden * (inputs + layers * hidden));
  }
};

inline constexpr auto kWorkloads = std::to_array<Workload>({
    {"step-tiny", 4, 1, 1, 16, 32, 1, 1},
    {"step-vad", 4, 1, 1, 128, 128, 1, 1},
    {"step-denoise", 3, 2, 1, 256, 256, 1, 1},
    {"step-64-streams", 4, 2, 1, 128, 128, 64, 1},
    {"seq-amp", 4, 1, 1, 1, 32, 1, 2048},
    {"seq-speaker", 4, 3, 1, 40, 256, 1, 160},
    {"seq-forecast", 3, 2, 1, 32, 64, 8, 200},
    {"seq-tagger", 4, 1, 2, 128, 256, 32, 64, true},
    {"seq-dense", 4, 1, 1, 256, 256, 64, 50},
    {"seq-wide", 4, 1, 1, 1024, 1024, 4, 20},
});

inline const Workload& workload(std::string_view name) {
  return *std::ranges::find(kWorkloads, name, &Workload::name);
}

inline RecurrentWeights random_weights(const Workload& w, int64_t layer, Random& random,
                                       Device device) {
  const double limit = 1 / std::sqrt(w.hidden);
  const auto draw = [&](const Shape& shape) {
    return random.uniform(shape, -limit, limit).to(device);
  };
  const int64_t sums = w.gates * w.hidden;
  return {draw({sums, w.inputs_of(layer)}), draw({sums, w.hidden}), draw({sums}), draw({sums})};
}

/// With `make_cell(weights)` for each direction of each layer.
template <class MakeCell>
Model model_of(const Workload& w, Device device, const MakeCell& make_cell) {
  Random random(1);
  std::vector<Cell> layers;
  for (int64_t layer = 0; layer < w.layers; ++layer) {
    const auto direction = [&] { return make_cell(random_weights(w, layer, random, device)); };
    const Cell forward = direction();
    layers.push_back(w.directions == 2 ? bidirectional_cell(forward, direction()) : forward);
  }
  return Model(layers.size() == 1 ? layers[0] : stack_cells(layers));
}

inline Model make_model(const Workload& w, Device device = {},
                        Precision precision = Precision::float32) {
  return model_of(w, device, [&](const RecurrentWeights& weights) {
    return w.gates == 4 ? lstm_cell(weights, {.precision = precision})
                        : gru_cell(weights, {.precision = precision});
  });
}

/// int32 [batch]; a ragged workload's rows have from an eighth of the steps to all of them.
inline Tensor make_lengths(const Workload& w) {
  const auto steps = static_cast<double>(w.steps);
  return cast(
      Random(2).uniform({w.batch}, w.ragged ? steps / 8 : steps, w.ragged ? steps + 1 : steps),
      DType::int32);
}

}  // namespace nestrnn::bench
