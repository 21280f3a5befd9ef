#pragma once

#include <cstdint>

#include <cuda_runtime.h>

namespace nestrnn::internal::cuda {

/// As many bytes as the launch asked for.
extern __shared__ uint4 shared_memory[];

template <class T>
__device__ T* shared() {
  return reinterpret_cast<T*>(shared_memory);
}

/// Calls `visit(i)` for this thread's share of 0 to count - 1, on a grid of any size.
template <class Visit>
__device__ void for_each_index(int64_t count, const Visit& visit) {
  const int64_t stride = int64_t{gridDim.x} * blockDim.x;
  for (int64_t i = int64_t{blockIdx.x} * blockDim.x + threadIdx.x; i < count; i += stride) visit(i);
}

}  // namespace nestrnn::internal::cuda
