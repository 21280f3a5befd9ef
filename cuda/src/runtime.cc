#include "cuda/src/runtime.h"

#include "core/internal/check.h"
#include "core/internal/log.h"

namespace nestrnn::internal::cuda {

void check(cudaError_t status, std::string_view action) {
  if (status == cudaSuccess) return;
  std::ignore = cudaGetLastError();  // so that the host doesn't find our error among its own
  fail(status == cudaErrorMemoryAllocation ? ErrorCode::out_of_memory : ErrorCode::device,
       "cuda: can't {}: {}", action, cudaGetErrorString(status));
}

void check_quietly(cudaError_t status, std::string_view action) noexcept {
  if (status == cudaErrorCudartUnloading) return;  // the process is ending, and frees all
  try {
    check(status, action);
  } catch (const std::exception& error) {
    write_log(LogLevel::warning, error.what());
  }
}

DeviceGuard::DeviceGuard(int device) : device_(device) {
  check(cudaGetDevice(&previous_), "find the current GPU");
  if (previous_ != device_) check(cudaSetDevice(device_), "switch GPUs");
}

DeviceGuard::~DeviceGuard() {
  if (previous_ != device_)
    check_quietly(cudaSetDevice(previous_), "switch back to the host's GPU");
}

}  // namespace nestrnn::internal::cuda
