// The built-in cells. With float32 weights they run on the tuned kernels; with float64 ones, on the
// reference path. A cell runs on the device that holds its weights.
#pragma once

#include <vector>

#include "nestrnn/core/activation.h"
#include "nestrnn/core/precision.h"
#include "nestrnn/rnn/cell.h"

namespace nestrnn {

/// PyTorch's layout, for G gates of H units, I inputs, and P outputs (H, unless projected).
struct RecurrentWeights {
  Tensor input;             ///< [G * H, I], as `weight_ih`.
  Tensor recurrent;         ///< [G * H, P], as `weight_hh`.
  Tensor bias{};            ///< [G * H], or undefined: `bias_ih`.
  Tensor recurrent_bias{};  ///< [G * H], or undefined: `bias_hh`.
};

/// Options of `rnn_cell`.
struct RnnCellOptions {
  Activation activation = Activation::tanh();  ///< Applied to W x + R h + b.
  Precision precision = Precision::float32;    ///< The precision of the packed weights.
};

/// h = activation(W x + R h + b). The state and the output are both h [B, H].
Cell rnn_cell(const RecurrentWeights& weights, const RnnCellOptions& options = {});

/// Options of `gru_cell`.
struct GruCellOptions {
  /// If true, r scales the result of the recurrent matmul, as in PyTorch and Keras 3. If false, r
  /// scales h before that matmul, as in TensorFlow's GRUCell and early Keras.
  bool reset_after = true;
  Activation activation = Activation::tanh();          ///< For the candidate n.
  Activation gate_activation = Activation::sigmoid();  ///< For the gates r and z.
  Precision precision = Precision::float32;            ///< The precision of the packed weights.
};

/// The gates are in the order r, z, n, and h = z h + (1 - z) n. The state and output are h [B, H].
Cell gru_cell(const RecurrentWeights& weights, const GruCellOptions& options = {});

/// Options of `lstm_cell`.
struct LstmCellOptions {
  Tensor projection{};         ///< [P, H], or undefined: `weight_hr`.
  Tensor peepholes{};          ///< [3, H] for the gates i, f and o, or undefined.
  double forget_bias = 0;      ///< Added to the bias of f.
  double cell_clip = 0;        ///< Clips c to [-cell_clip, cell_clip]; 0 for no limit.
  double projection_clip = 0;  ///< Clips the projected h likewise; 0 for no limit.
  Activation activation = Activation::tanh();          ///< For the candidate g, and for c in h.
  Activation gate_activation = Activation::sigmoid();  ///< For the gates i, f and o.
  Precision precision = Precision::float32;            ///< The precision of the packed weights.
};

/// The gates are in the order i, f, g, o. The state is the namedtuple LSTMStateTuple(c [B, H],
/// h [B, P]), and the output is h.
Cell lstm_cell(const RecurrentWeights& weights, const LstmCellOptions& options = {});

/// Each cell feeds its output to the next. The state is the tuple of their states.
Cell stack_cells(const std::vector<Cell>& cells);

/// Adds the input to the output of `cell`, leaf by leaf.
Cell residual_cell(const Cell& cell);

/// A layer that reads each row in both directions, and concatenates each leaf of the two outputs on
/// its feature axis, the one after the batch. The state is the namedtuple Bidirectional(fw, bw).
/// The layer needs the whole sequence: it works in `stack_cells`, `dynamic_rnn` and `static_rnn`,
/// but throws if called for a single step.
Cell bidirectional_cell(const Cell& forward, const Cell& backward);

}  // namespace nestrnn
