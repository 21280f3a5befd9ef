// get_weights() is a flat list, in which only the shapes tell where each layer ends.
#pragma once

#include <vector>

#include "nestrnn/core/shape.h"

namespace nestrnn::internal {

struct KerasLayer {
  size_t arrays = 0;  // of each direction: 2, or 3 with a bias
  int directions = 1;
};

/// The stack of recurrent layers that has arrays of these shapes, and these `directions` if any are
/// given. Throws if there is none, or if the shapes leave it in doubt.
std::vector<KerasLayer> find_keras_layers(const std::vector<Shape>& shapes,
                                          const std::vector<int>& directions);

}  // namespace nestrnn::internal
