// The CUDA runtime, with its statuses as errors and its handles owned.
#pragma once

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

/// Makes a GPU the thread's current one, and gives the host its own back.
class DeviceGuard {
 public:
  explicit DeviceGuard(int device);
  ~DeviceGuard();
  DeviceGuard(const DeviceGuard&) = delete;
  DeviceGuard& operator=(const DeviceGuard&) = delete;

 private:
  int device_;
  int previous_ = 0;
};

}  // namespace nestrnn::internal::cuda
