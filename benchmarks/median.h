#pragma once

#include <algorithm>
#include <chrono>
#include <functional>
#include <vector>

namespace nestrnn::bench {

/// For one of many rounds.
inline constexpr std::chrono::milliseconds kGlance{30};

/// The median microseconds of `call`, by the host's clock. It must wait for its own work.
inline double median_us(const std::function<void()>& call,
                        std::chrono::milliseconds how_long = 10 * kGlance, size_t fewest = 9) {
  using Clock = std::chrono::steady_clock;
  for (size_t i = 0; i < fewest / 3; ++i) call();
  std::vector<double> samples;
  for (const auto end = Clock::now() + how_long; samples.size() < fewest || Clock::now() < end;) {
    const auto start = Clock::now();
    call();
    samples.push_back(std::chrono::duration<double, std::micro>(Clock::now() - start).count());
  }
  std::ranges::sort(samples);
  return samples[samples.size() / 2];
}

}  // namespace nestrnn::bench
