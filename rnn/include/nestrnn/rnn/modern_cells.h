// minGRU, xLSTM, Mamba and RWKV-7. Each is one layer, without the norm and the residual path around
// it. They are written in public ops, and come compiled. Their sizes are read from the weights.
#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "nestrnn/rnn/cell.h"

namespace nestrnn {

/// The tensors of a state_dict whose names start with `prefix`. The manual lists each cell's names.
/// A missing tensor is an error, and so is one under the prefix that the cell would not use.
struct LayerWeights {
  std::map<std::string, Tensor> tensors;  ///< The state_dict: tensors by their full names.
  std::string prefix{};                   ///< The start of this layer's names.
};

/// A minGRU layer. The state is h [B, H].
Cell min_gru_cell(const LayerWeights& weights);

/// xLSTM's sLSTM layer. The state is the dict {c, h, m, n}, each [B, H], and the output is h.
Cell slstm_cell(const LayerWeights& weights);

/// Options of `mlstm_cell`.
struct MlstmCellOptions {
  double gate_soft_cap = 15;  ///< Soft cap on the input and forget gates; 0 for none.
  double epsilon = 1e-6;      ///< In the normaliser, and in the norm of each head.
};

/// xLSTM's mLSTM layer. The state is the dict {c [B, heads, K, V], m [B, heads, 1], n [B, heads,
/// K]}.
Cell mlstm_cell(const LayerWeights& weights, const MlstmCellOptions& options = {});

/// A Mamba layer. The state is the dict {conv [B, taps - 1, E], ssm [B, N, E]}.
Cell mamba_cell(const LayerWeights& weights);

/// Options of `mamba2_cell`.
struct Mamba2CellOptions {
  int64_t groups = 1;     ///< `n_groups`, which can't be inferred from the shapes.
  double epsilon = 1e-5;  ///< In the RMS norm before the output projection.
};

/// A Mamba-2 layer.
/// The state is the dict {conv [B, taps - 1, E + 2 * groups * N], ssm [B, heads, N, E / heads]}.
Cell mamba2_cell(const LayerWeights& weights, const Mamba2CellOptions& options = {});

/// RWKV-7's time mixing. The first layer's input is x. A later layer's input is the tuple (x, v),
/// with v from the first layer. The output is (y, v), and the state is the dict {shift [B, D], wkv
/// [B, heads, K, V]}.
Cell rwkv7_cell(const LayerWeights& weights, bool is_first_layer);

}  // namespace nestrnn
