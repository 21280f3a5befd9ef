#include "core/src/cpu/cpu_backend.h"

namespace nestrnn::internal {

const Backend& cpu_backend() {
  // Never destroyed, since the host's static objects may use tensors to the very end.
  static const Backend& backend = *new CpuBackend;
  return backend;
}

}  // namespace nestrnn::internal
