// The weights of a recurrent module, in our layout, as a framework's file gives them.
#pragma once

#include <string>
#include <vector>

#include "core/internal/packed.h"
#include "nestrnn/io/load_options.h"
#include "nestrnn/rnn/cells.h"

namespace nestrnn::internal {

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

/// Gives the weights that weight_norm, pruning and weight drop keep in other forms their plain
/// names.
void restore_plain_weights(Arrays& arrays);
/// The same for weight drop alone.
void restore_dropped_weights(Arrays& arrays);

/// The array of this name as float32 on `device`. It must be there, of floats, with this shape.
Tensor take_weight(const Arrays& arrays, const std::string& name, const Shape& shape,
                   Device device);

/// The kind of cell with `sums` gate rows for `units` units. `name` is the array that says so,
/// and `hint` is the likely cause if there is none.
CellKind kind_for(const std::string& name, int64_t sums, int64_t units, std::string_view hint);

}  // namespace nestrnn::internal
