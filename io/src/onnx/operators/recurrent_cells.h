// From the attributes and weights of an LSTM, GRU or RNN node to a cell.
#pragma once

#include <vector>

#include "io/src/onnx/node.h"
#include "io/src/onnx/operators/activations.h"
#include "nestrnn/rnn/cells.h"

namespace nestrnn::internal::onnx {

struct Function {
  const ActivationKind* kind;
  float alpha;
  float beta;

  Tensor operator()(const Tensor& x) const { return kind->apply(x, alpha, beta); }
  std::optional<Activation> fused() const { return kind->fused(alpha, beta); }
};

struct RecurrentSettings {
  explicit RecurrentSettings(Node& node);

  /// The same for settings that make the same cell.
  std::string text() const;

  CellKind kind;
  std::string_view direction;
  int64_t directions;
  std::optional<int64_t> units;
  std::optional<float> clip;
  bool couples_gates;  // f = 1 - i
  Precision precision;
  std::vector<Function> functions;  // for each direction: f, and as it has them, g and h
};

/// The weights are in ONNX's layout, and the last two may be undefined. The state's leaves are each
/// direction's c, if it has one, and h.
Cell recurrent_cell(const RecurrentSettings& settings, const Tensor& w, const Tensor& r,
                    const Tensor& bias, const Tensor& peepholes);

}  // namespace nestrnn::internal::onnx
