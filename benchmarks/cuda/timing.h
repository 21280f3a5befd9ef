#pragma once

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <exception>
#include <functional>
#include <stdexcept>
#include <vector>

#include <cuda_runtime.h>
#include <fmt/core.h>

#include "nestrnn/nestrnn.h"

namespace nestrnn::bench {

inline void check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

/// The median microseconds of `call`, by the host's clock. It must wait for its own work.
inline double median_us(const std::function<void()>& call) {
  using Clock = std::chrono::steady_clock;
  for (int i = 0; i < 3; ++i) call();
  std::vector<double> samples;
  for (const auto end = Clock::now() + std::chrono::milliseconds(300);
       samples.size() < 9 || Clock::now() < end;) {
    const auto start = Clock::now();
    call();
    samples.push_back(std::chrono::duration<double, std::micro>(Clock::now() - start).count());
  }
  std::ranges::sort(samples);
  return samples[samples.size() / 2];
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
