// Finding and starting GPUs.
#include "cuda/src/cuda_backend.h"

#include <atomic>
#include <vector>

#include "core/internal/check.h"
#include "core/internal/log.h"
#include "cuda/src/kernels/elementwise.h"

namespace nestrnn::internal {
namespace cuda {
namespace {

int attribute_of(cudaDeviceAttr attribute, int device) {
  int value = 0;
  check(cudaDeviceGetAttribute(&value, attribute, device), "query the GPU");
  return value;
}

int count_devices() {
  int count = 0;  // with no driver, the call leaves it unwritten
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaErrorInsufficientDriver) {
    std::ignore = cudaGetLastError();
    fail(ErrorCode::device,
         "cuda: found no GPU: the NVIDIA driver is missing, or too old for CUDA {}",
         CUDART_VERSION / 1000);
  }
  if (status == cudaErrorNoDevice) {
    std::ignore = cudaGetLastError();
    fail(ErrorCode::device, "cuda: found no GPU: the driver sees none");
  }
  check(status, "look for GPUs");
  return count;
}

// The GPU `device` must be current.
void check_kernels_exist(int device) {
  cudaFuncAttributes attributes{};
  const cudaError_t status = cudaFuncGetAttributes(
      &attributes, reinterpret_cast<const void*>(fill_kernel(DType::float32)));
  if (status != cudaErrorNoKernelImageForDevice && status != cudaErrorInvalidDeviceFunction &&
      status != cudaErrorUnsupportedPtxVersion)
    return check(status, "load the kernels");
  std::ignore = cudaGetLastError();
  const int major = attribute_of(cudaDevAttrComputeCapabilityMajor, device);
  const int minor = attribute_of(cudaDevAttrComputeCapabilityMinor, device);
  fail(ErrorCode::device,
       "cuda:{}: this build has no kernels for a GPU of compute capability {}.{}; add {}{} to "
       "NESTRNN_CUDA_ARCHITECTURES, if the CUDA Toolkit knows it",
       device, major, minor, major, minor);
}

struct Registry {
  std::vector<std::atomic<const CudaBackend*>> backends =
      std::vector<std::atomic<const CudaBackend*>>(count_devices());
  std::mutex starting;
};

}  // namespace

CudaBackend::CudaBackend(int device)
    : device_(device),
      processors_(attribute_of(cudaDevAttrMultiProcessorCount, device)),
      shared_bytes_(attribute_of(cudaDevAttrMaxSharedMemoryPerBlockOptin, device)) {
  const DeviceGuard current(device);
  check_kernels_exist(device);
  // A pool of our own, so that the host's keeps its settings.
  cudaMemPoolProps properties{};
  properties.allocType = cudaMemAllocationTypePinned;
  properties.location.type = cudaMemLocationTypeDevice;
  properties.location.id = device;
  cudaMemPool_t pool = nullptr;
  check(cudaMemPoolCreate(&pool, &properties), "make a memory pool");
  pool_.reset(pool);
  // By default a pool gives its spare memory back at each wait, and each call pays for it again.
  uint64_t threshold = ~uint64_t{0};
  check(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &threshold),
        "set up a memory pool");
  default_stream_ = std::make_unique<Stream>(device, pool);
  log_message(LogLevel::info, "cuda:{}: {} multiprocessors", device, processors_);
}

}  // namespace cuda

const Accelerator& cuda_backend(int index) {
  // Never destroyed, since the CUDA runtime may be unloaded before static destructors run.
  static cuda::Registry& registry = *new cuda::Registry;
  if (index >= std::ssize(registry.backends)) {
    fail(ErrorCode::device, "cuda:{}: there is no such GPU; this machine has {}", index,
         registry.backends.size());
  }
  std::atomic<const cuda::CudaBackend*>& backend = registry.backends[index];
  if (backend == nullptr) {
    const std::scoped_lock lock(registry.starting);
    if (backend == nullptr) backend = new cuda::CudaBackend(index);
  }
  return *backend;
}

}  // namespace nestrnn::internal
