// get_weights() is a flat list, in which only the shapes tell where each layer ends.
#pragma once

#include <vector>

#include "nestrnn/core/shape.h"

namespace nestrnn::internal {

struct KerasLayer {
  size_t arrays = 0;  // of each direction: 2, or 3 with a bias
  int directions = 1;
};

/// Splits arrays of these shapes into stacked recurrent layers, with `directions` if it is not
/// empty. Throws if no stack fits, or if the shapes are ambiguous.
std::vector<KerasLayer> find_keras_layers(const std::vector<Shape>& shapes,
                                          const std::vector<int>& directions);

}  // namespace nestrnn::internal
