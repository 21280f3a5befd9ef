#pragma once

#include "io/internal/loaded_cell.h"
#include "nestrnn/serve/model.h"

namespace nestrnn::internal {

struct ModelAccess {
  /// The Model's implementation.
  static const LoadedCell& loaded(const Model& model);
};

}  // namespace nestrnn::internal
