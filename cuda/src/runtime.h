// The CUDA runtime, with its statuses as errors and its handles owned.
#pragma once

#include <cstdint>
#include <memory>
#include <string_view>
#include <type_traits>

#include <cuda_runtime.h>

namespace nestrnn::internal::cuda {

/// Throws out_of_memory or device, with "cuda: can't `action`: " and the reason.
void check(cudaError_t status, std::string_view action);

/// For clean-up, which can't throw: it logs the failure.
void check_quietly(cudaError_t status, std::string_view action) noexcept;

template <auto kDestroy>
struct Destroy {
  template <class T>
  void operator()(T* handle) const {
    check_quietly(kDestroy(handle), "release a resource");
  }
};

template <class Handle, auto kDestroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroy<kDestroy>>;

/// Host memory in which kernels report a fault, so that looking at it costs no copy.
using StatusWord = Owned<int64_t*, cudaFreeHost>;
StatusWord make_status_word();

/// A function of the driver's API, which is loaded on first use.
void* driver_symbol(const char* name);

/// Makes a GPU's primary context the thread's current one, and gives the host its own back, which
/// may be one that it made with the driver's API.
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
