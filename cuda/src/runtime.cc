#include "cuda/src/runtime.h"

#include <map>
#include <mutex>

#include "core/internal/check.h"
#include "core/internal/log.h"

namespace nestrnn::internal::cuda {
namespace {

template <class... Args>
auto driver_function(const char* name) {
  return reinterpret_cast<int (*)(Args...)>(driver_symbol(name));
}

// As in cuda.h, where a CUcontext is a pointer, a CUdevice is an int, and a CUresult is an enum
// with 0 for success.
struct Contexts {
  int (*get_current)(void**) = driver_function<void**>("cuCtxGetCurrent");
  int (*set_current)(void*) = driver_function<void*>("cuCtxSetCurrent");
  int (*get_device)(int*, int) = driver_function<int*, int>("cuDeviceGet");
  int (*retain_primary)(void**, int) = driver_function<void**, int>("cuDevicePrimaryCtxRetain");
  std::mutex mutex;
  std::map<int, void*> primaries;  // which are kept until the process ends
};

Contexts& contexts() {
  static Contexts& loaded = *new Contexts;
  return loaded;
}

void* primary_context(int device) {
  Contexts& all = contexts();
  const std::scoped_lock lock(all.mutex);
  void*& context = all.primaries[device];
  if (context != nullptr) return context;
  int handle = 0;
  int status = all.get_device(&handle, device);
  if (status == 0) status = all.retain_primary(&context, handle);
  if (status != 0) {
    context = nullptr;
    fail(ErrorCode::device, "cuda:{}: can't start the GPU's context: driver error {}", device,
         status);
  }
  return context;
}

}  // namespace

void check(cudaError_t status, std::string_view action) {
  if (status == cudaSuccess) return;
  std::ignore = cudaGetLastError();  // so that the host doesn't find our error among its own
  fail(status == cudaErrorMemoryAllocation ? ErrorCode::out_of_memory : ErrorCode::device,
       "cuda: can't {}: {}", action, cudaGetErrorString(status));
}

void log_if_failed(cudaError_t status, std::string_view action) noexcept {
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

// The runtime works in whichever context is current. cudaSetDevice would not do: switching back
// with it starts a context on GPU 0, on a thread that had none.
DeviceGuard::DeviceGuard(int device) {
  if (contexts().get_current(&previous_) != 0 ||
      contexts().set_current(primary_context(device)) != 0)
    fail(ErrorCode::device, "cuda:{}: can't switch to the GPU's context", device);
}

DeviceGuard::~DeviceGuard() {
  if (contexts().set_current(previous_) != 0)
    write_log(LogLevel::debug, "cuda: can't switch back to the host's context");
}

}  // namespace nestrnn::internal::cuda
