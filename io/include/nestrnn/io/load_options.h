#pragma once

#include <optional>
#include <string>
#include <vector>

#include "nestrnn/core/activation.h"
#include "nestrnn/core/device.h"
#include "nestrnn/core/precision.h"
#include "nestrnn/io/arrays.h"

namespace nestrnn {

enum class WeightSource {
  pytorch,  ///< The `state_dict()` of an LSTM, GRU or RNN, or of one of their cells.
  keras,    ///< The `get_weights()` of one LSTM, GRU or SimpleRNN layer.
};

/// An input of a graph, and the output that feeds it on the next call.
struct StatePair {
  std::string input;
  std::string output;

  bool operator==(const StatePair&) const = default;
};

/// What a model's file can't say for itself.
struct LoadOptions {
  // For files of weights.

  WeightSource weights = WeightSource::pytorch;

  /// Picks one module out of a larger checkpoint, such as "encoder.".
  std::string prefix{};

  Activation activation = Activation::tanh();

  /// For an LSTM or GRU, whose default is the sigmoid.
  std::optional<Activation> gate_activation{};

  // For ONNX graphs.

  std::vector<StatePair> state{};

  /// Makes state of what the graph hides: that of forward recurrent nodes which start from zeros.
  /// A graph whose chunks would not give the result of the whole is refused.
  bool carry_state = false;

  /// Inputs that become constants, such as a sample rate.
  Arrays bound_inputs{};

  // For both.

  /// In a graph, it is for the constant weights of fused recurrent nodes, MatMul and Gemm.
  Precision precision = Precision::float32;

  Device device{};
  Limits limits{};
};

}  // namespace nestrnn
