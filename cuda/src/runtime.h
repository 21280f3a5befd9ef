// Wrappers for the CUDA runtime: status codes become exceptions, and handles get owners.
#pragma once

#include <cstdint>
#include <memory>
#include <string_view>
#include <type_traits>

#include <cuda_runtime.h>

namespace nestrnn::internal::cuda {

/// Throws out_of_memory or device, with "cuda: can't `action`: " and the reason.
void check(cudaError_t status, std::string_view action);

/// Logs a failure instead of throwing, for destructors.
void log_if_failed(cudaError_t status, std::string_view action) noexcept;

template <auto kDestroy>
struct Destroy {
  template <class T>
  void operator()(T* handle) const {
    log_if_failed(kDestroy(handle), "release a resource");
  }
};

template <class Handle, auto kDestroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroy<kDestroy>>;

/// Mapped host memory in which kernels report a fault, so that reading it needs no copy.
using StatusWord = Owned<int64_t*, cudaFreeHost>;
StatusWord make_status_word();

/// Looks up a function of the driver API. The driver loads on first use.
void* driver_symbol(const char* name);

/// Makes a GPU's primary context current for a scope. It then restores the host application's
/// context, which may be one made with the driver API.
class DeviceGuard {
 public:
  explicit DeviceGuard(int device);
  ~DeviceGuard();
  DeviceGuard(const DeviceGuard&) = delete;
  DeviceGuard& operator=(const DeviceGuard&) = delete;

 private:
  void* previous_ = nullptr;
};

}  // namespace nestrnn::internal::cuda
