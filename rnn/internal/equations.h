#pragma once

#include <functional>
#include <optional>

#include "core/internal/packed.h"
#include "nestrnn/rnn/layers.h"

namespace nestrnn::internal {

/// Whether the state has the cell state c beside h.
constexpr bool carries_c(CellKind kind) { return kind == CellKind::lstm; }

/// The nonlinear parts of a step, with all that ONNX's LSTM, GRU and RNN allow.
struct GateOptions {
  using Function = std::function<Tensor(const Tensor&)>;

  Function gate;               // for an LSTM's i, f and o, and a GRU's r and z
  Function candidate;          // for an LSTM's g, a GRU's n, and a basic RNN's h
  Function output;             // for an LSTM's c, in h = o * output(c)
  double clip = 0;             // on the arguments of `gate` and `candidate`; 0 for none
  bool couples_gates = false;  // an LSTM's f is 1 - i
};

/// One step of an LSTM, GRU or basic RNN, in public ops. It is the reference for the fused kernels,
/// and it runs for gradients, for batching, and for ONNX nodes that those kernels can't run.
class Equations {
 public:
  /// With the layer's own activations.
  explicit Equations(const RecurrentLayer& layer);

  /// With `gates` instead of the layer's activations. Unlike the fused kernels, the equations
  /// accept a `recurrent_bias` for every kind of cell, and either bias may be undefined.
  Equations(const RecurrentLayer& layer, GateOptions gates);

  /// The state's leaves are c and h for an LSTM, and otherwise h. The next state has the same
  /// structure.
  Step step(const Tensor& x, const Nest<Tensor>& state) const;

 private:
  Tensor gate(const Tensor& sum) const;
  Tensor candidate(const Tensor& sum) const;
  Tensor gru(const Tensor& from_input, const Tensor& h) const;
  Step lstm(const Tensor& from_input, const Nest<Tensor>& state) const;

  RecurrentLayer layer_;
  GateOptions gates_;
  Linear input_;
  Linear recurrent_;
  std::optional<Linear> projection_;           // of an LSTM
  std::optional<Linear> recurrent_candidate_;  // of a GRU that resets h before the matmul
};

}  // namespace nestrnn::internal
