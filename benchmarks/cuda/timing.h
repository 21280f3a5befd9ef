#pragma once

#include <cstdio>
#include <exception>
#include <stdexcept>

#include <cuda_runtime.h>
#include <fmt/format.h>

#include "../median.h"
#include "nestrnn/nestrnn.h"

namespace nestrnn::bench {

inline void check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

/// The exit code of a program that runs `body`.
inline int run_main(void (*body)()) {
  try {
    synchronize(Device::cuda());
    body();
    return 0;
  } catch (const std::exception& error) {
    std::puts(error.what());
    return 1;
  }
}

}  // namespace nestrnn::bench
