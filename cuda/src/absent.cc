#include "core/internal/backend.h"
#include "core/internal/check.h"

namespace nestrnn::internal {

const Accelerator& cuda_backend(int index) {
  fail(ErrorCode::device, "cuda:{}: found no GPU: this nestrnn was built without CUDA", index);
}

}  // namespace nestrnn::internal
