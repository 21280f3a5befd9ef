#include "core/internal/backend.h"
#include "core/internal/check.h"

namespace nestrnn::internal {

const Accelerator& cuda_backend(int index) {
  fail(ErrorCode::device, "cuda:{}: this build of nestrnn has no CUDA back end", index);
}

}  // namespace nestrnn::internal
