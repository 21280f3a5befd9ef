#pragma once

#include "io/internal/loaded_cell.h"
#include "nestrnn/serve/model.h"

namespace nestrnn::internal {

struct ModelAccess {
  /// What stands behind a Model.
  static const LoadedCell& loaded(const Model& model);
};

}  // namespace nestrnn::internal
