// The weights of a recurrent module, in our layout, as a framework's file gives them.
#pragma once

#include <string>
#include <vector>

#include "core/internal/packed.h"
#include "nestrnn/io/arrays.h"
#include "nestrnn/rnn/cells.h"

namespace nestrnn::internal {

struct DirectionWeights {
  RecurrentWeights weights;
  Tensor projection{};
};

struct Network {
  CellKind kind = CellKind::rnn;
  std::vector<std::vector<DirectionWeights>> layers;  // each with one direction or two
};

Network read_pytorch(const Arrays& arrays, Device device);
Network read_keras(const Arrays& arrays, Device device);

/// The array of this name as float32 on `device`. It must be there, of floats, with this shape.
Tensor take_weight(const Arrays& arrays, const std::string& name, const Shape& shape,
                   Device device);

/// The kind of cell with `sums` gate rows for `units` units. `name` is the array that says so,
/// and `hint` is the likely cause if there is none.
CellKind kind_for(const std::string& name, int64_t sums, int64_t units, std::string_view hint);

}  // namespace nestrnn::internal
