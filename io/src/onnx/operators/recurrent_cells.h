// From the attributes and weights of an LSTM, GRU or RNN node to a cell.
#pragma once

#include <vector>

#include "io/src/onnx/node.h"
#include "io/src/onnx/operators/activations.h"
#include "nestrnn/rnn/cells.h"

namespace nestrnn::internal::onnx {

/// One entry of a node's `activations` attribute, with its alpha and beta.
struct NodeActivation {
  const ActivationKind* kind;
  float alpha;
  float beta;

  Tensor operator()(const Tensor& x) const { return kind->apply(x, alpha, beta); }
  std::optional<Activation> fused() const { return kind->fused(alpha, beta); }
};

struct RecurrentSettings {
  explicit RecurrentSettings(Node& node);

  /// A cache key: settings that make the same cell have the same text.
  std::string text() const;

  CellKind kind;
  std::string_view direction;
  int64_t directions;
  std::optional<int64_t> units;
  std::optional<float> clip;
  bool couples_gates;  // f = 1 - i
  Precision precision;
  std::vector<NodeActivation> activations;  // ONNX's f, g and h (those used) per direction
};

/// The weights are in ONNX's layout; `bias` and `peepholes` may be undefined. For each direction,
/// the state's leaves are c (for an LSTM) and then h.
Cell recurrent_cell(const RecurrentSettings& settings, const Tensor& w, const Tensor& r,
                    const Tensor& bias, const Tensor& peepholes);

}  // namespace nestrnn::internal::onnx
