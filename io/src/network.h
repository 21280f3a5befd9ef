// The weights of a recurrent module, in our layout, as a framework's file gives them.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/internal/packed.h"
#include "nestrnn/io/load_options.h"
#include "nestrnn/rnn/cells.h"

namespace nestrnn::internal {

/// What the loaders of weights need to know about a CellKind.
struct CellTraits {
  std::string_view name;  // in a model's description
  bool has_gates = false;
  bool is_gru = false;
  bool has_cell_state = false;  // c, as well as h
};

CellTraits traits_of(CellKind kind);

struct DirectionWeights {
  RecurrentWeights weights;
  Tensor projection{};
};

struct Layer {
  CellKind kind = CellKind::rnn;
  std::vector<DirectionWeights> directions{};  // one or two

  int64_t inputs() const { return directions[0].weights.input.shape(1); }
  int64_t outputs() const {
    return directions[0].weights.recurrent.shape(1) * std::ssize(directions);
  }
};

struct Network {
  std::vector<Layer> layers{};
  // Each may be undefined.
  Tensor embedding{};  // [vocabulary, inputs]
  Tensor head{};       // [classes, outputs]
  Tensor head_bias{};
};

/// `arrays` are those of the recurrent module, and of the embedding and head that `options` names.
Network read_pytorch(Arrays arrays, const LoadOptions& options);
Network read_keras(const Arrays& arrays, const LoadOptions& options);

/// What the names of a PyTorch module's tensors start with: "fc." for "fc" or "fc.".
inline std::string module_prefix(const std::string& name) {
  return name.ends_with('.') ? name : name + ".";
}

/// Rebuilds the plain weights from the forms in which weight_norm, pruning and weight drop save
/// them.
void restore_plain_weights(Arrays& arrays);
/// The same for weight drop alone.
void restore_dropped_weights(Arrays& arrays);

/// Returns the array `name` as float32 on `device`. Throws unless it exists, holds floats and has
/// this shape.
Tensor take_weight(const Arrays& arrays, const std::string& name, const Shape& shape,
                   Device device);

/// The kind of cell that has `gate_rows` weight rows for `units` units. If there is none, the error
/// names the array `name`, and gives `hint` as the likely cause.
CellKind infer_cell_kind(const std::string& name, int64_t gate_rows, int64_t units,
                         std::string_view hint);

}  // namespace nestrnn::internal
