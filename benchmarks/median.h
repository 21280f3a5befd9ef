#pragma once

#include <algorithm>
#include <chrono>
#include <functional>
#include <vector>

namespace nestrnn::bench {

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

}  // namespace nestrnn::bench
