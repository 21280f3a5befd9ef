#include "cuda/src/runtime.h"

#include "core/internal/check.h"
#include "core/internal/log.h"

namespace nestrnn::internal::cuda {
namespace {

// As in cuda.h, where a CUcontext is a pointer, and a CUresult is an enum with 0 for success.
struct Contexts {
  int (*get_current)(void**) = reinterpret_cast<int (*)(void**)>(driver_symbol("cuCtxGetCurrent"));
  int (*set_current)(void*) = reinterpret_cast<int (*)(void*)>(driver_symbol("cuCtxSetCurrent"));
};

const Contexts& contexts() {
  static const Contexts loaded;
  return loaded;
}

}  // namespace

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

StatusWord make_status_word() {
  void* memory = nullptr;
  check(cudaHostAlloc(&memory, sizeof(int64_t), cudaHostAllocMapped), "allocate a status word");
  return StatusWord(new (memory) int64_t{0});
}

// The GPU's number tells nothing of the context, so cudaSetDevice is always called. It is cheap
// when the primary context is current already.
DeviceGuard::DeviceGuard(int device) : device_(device) {
  check(cudaGetDevice(&previous_), "find the current GPU");
  if (contexts().get_current(&previous_context_) != 0)
    fail(ErrorCode::device, "cuda: can't find the current context");
  check(cudaSetDevice(device_), "switch GPUs");
}

DeviceGuard::~DeviceGuard() {
  if (previous_context_ == nullptr) {
    if (previous_ != device_)
      check_quietly(cudaSetDevice(previous_), "switch back to the host's GPU");
  } else if (contexts().set_current(previous_context_) != 0) {
    write_log(LogLevel::debug, "cuda: can't switch back to the host's context");
  }
}

}  // namespace nestrnn::internal::cuda
