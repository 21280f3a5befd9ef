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

/// The framework that saved a file of weights.
enum class WeightSource {
  pytorch,  ///< The `state_dict()` of an LSTM, GRU or RNN, or of one of their cells.
  keras,    ///< The `get_weights()` of LSTM, GRU or SimpleRNN layers, Bidirectional or not.
};

/// An input of a graph, and the output that feeds it on the next call.
struct StatePair {
  std::string input;   ///< The name of the state input.
  std::string output;  ///< The name of the output that gives its next value.

  /// Compares both names.
  bool operator==(const StatePair&) const = default;
};

/// Options for loading a model: what its file does not record.
struct LoadOptions {
  // For files of weights.

  /// The framework whose names and layout the weights have.
  WeightSource weights = WeightSource::pytorch;

  /// Picks one module out of a larger checkpoint, such as "encoder.".
  std::string prefix{};

  /// The activation of an RNN, or of an LSTM's or GRU's candidate and an LSTM's output.
  Activation activation = Activation::tanh();

  /// The activation of an LSTM's or GRU's gates. The default is the sigmoid.
  std::optional<Activation> gate_activation{};

  // For ONNX graphs.

  /// The inputs that are state, each with the output that feeds it. A pair may be a pattern, with
  /// one `*` on each side.
  std::vector<StatePair> state{};

  /// Turns everything that the graph remembers along time, and that `state` doesn't name, into
  /// state. Running chunk by chunk then gives the result of the whole sequence. A graph that needs
  /// the whole future is refused.
  bool carry_state = false;

  /// Inputs that become constants, such as a sample rate.
  Arrays bound_inputs{};

  // For both.

  /// The precision of the weights. In a graph, it applies to the constant weights of fused
  /// recurrent nodes, MatMul and Gemm, and in int8 and tf32 also of Conv.
  Precision precision = Precision::float32;

  Device device{};  ///< Where the model runs.
  Limits limits{};  ///< Bounds on the memory and time of loading and running.

  // More for ONNX graphs.

  /// Finds the state pairs that `state` leaves out, and carries the state of any recurrence that
  /// still has no pair. Ambiguous pairs are refused.
  bool auto_state = false;
  /// Time axes by input name, for a graph with carried state whose time axis is ambiguous.
  std::map<std::string, int> time_axes{};
  /// Context sizes by input name. Each stream keeps the input's last n values along its last axis,
  /// and prepends them to the next chunk. They start as zeros.
  std::map<std::string, int64_t> context{};
  /// Shapes for state inputs with dynamic dimensions, which a cell otherwise takes as 1.
  std::map<std::string, Shape> state_shapes{};

  // More for files of weights.

  /// The name in a state_dict of an `nn.Embedding` before the recurrent module, such as "embed".
  /// The model's input is then int64 ids.
  std::string embedding{};
  /// The name of an `nn.Linear` that each step's output goes through, such as "fc".
  std::string head{};
  /// For each Keras layer, 2 if it is Bidirectional and otherwise 1. Needed only if the shapes are
  /// ambiguous.
  std::vector<int> directions{};

  // More for both.

  /// Below float32, whether to keep the float32 weights too, for gradients. Without them float16
  /// halves the memory and int8 quarters it, and gradients use the rounded weights.
  bool keep_originals = true;
};

}  // namespace nestrnn
