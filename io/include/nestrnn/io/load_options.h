#pragma once

#include <cstdint>
#include <map>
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
  keras,    ///< The `get_weights()` of LSTM, GRU or SimpleRNN layers, Bidirectional or not.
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

  /// Makes state of all that the graph remembers along time and `state` doesn't name, so that
  /// chunks give the result of the whole. A graph that needs the whole future is refused.
  bool carry_state = false;

  /// Inputs that become constants, such as a sample rate.
  Arrays bound_inputs{};

  // For both.

  /// In a graph, it is for the constant weights of fused recurrent nodes, MatMul and Gemm.
  Precision precision = Precision::float32;

  Device device{};
  Limits limits{};

  // More for ONNX graphs.

  /// Finds the state pairs that `state` leaves out, and carries any recurrence that is still
  /// hidden. Pairs that are ambiguous are refused.
  bool auto_state = false;
  /// The time axis of these inputs, where a graph with carried state leaves it in doubt.
  std::map<std::string, int> time_axes{};
  /// For these inputs, each stream keeps the last so many values along the last axis, and puts them
  /// before the next chunk. They start as zeros.
  std::map<std::string, int64_t> context{};
  /// The shapes of state inputs with open sizes, which a cell otherwise takes as 1.
  std::map<std::string, Shape> state_shapes{};

  // More for files of weights.

  /// The name in a state_dict of an `nn.Embedding` before the recurrent module, such as "embed".
  /// The model's input is then int64 ids.
  std::string embedding{};
  /// The name of an `nn.Linear` that each step's output goes through, such as "fc".
  std::string head{};
  /// For each Keras layer, 2 if it is Bidirectional and otherwise 1, where the shapes don't tell.
  std::vector<int> directions{};

  // More for both.

  /// Below float32, whether to keep the float32 weights too, for gradients. Without them float16
  /// halves the memory and int8 quarters it, and gradients use the rounded weights.
  bool keep_originals = true;
};

}  // namespace nestrnn
