#pragma once

#include <optional>
#include <string>

#include "nestrnn/core/activation.h"
#include "nestrnn/core/device.h"

namespace nestrnn {

enum class WeightSource {
  pytorch,  ///< The `state_dict()` of an LSTM, GRU or RNN, or of one of their cells.
  keras,    ///< The `get_weights()` of one LSTM, GRU or SimpleRNN layer.
};

/// What a file of weights can't say for itself.
struct LoadOptions {
  WeightSource weights = WeightSource::pytorch;

  /// Picks one module out of a larger checkpoint, such as "encoder.".
  std::string prefix{};

  Activation activation = Activation::tanh();

  /// For an LSTM or GRU, whose default is the sigmoid.
  std::optional<Activation> gate_activation{};

  Device device{};
};

}  // namespace nestrnn
