// How a call's limits apply while it compiles and runs plans.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <optional>

namespace nestrnn::internal::graph {

/// The memory budget for recording. Recording folds constants that no call may need, such as those
/// in a branch that is never taken.
inline constexpr int64_t kMaxRecordingBytes = int64_t{1} << 30;

/// How long a call with this time limit may spend compiling before its own clock starts. Constant
/// folding needs a limit too, but a short one must not rule out plans.
inline std::optional<std::chrono::milliseconds> time_to_compile(
    std::optional<std::chrono::milliseconds> time_limit) {
  constexpr std::chrono::milliseconds kMinimum(1000);
  return time_limit ? std::optional(std::max(*time_limit, kMinimum)) : std::nullopt;
}

/// Inside a region's function: the loop iterations that the current stream's regions have run in
/// this call. The function adds its own, so that one limit covers all the regions.
int64_t& region_iterations();

}  // namespace nestrnn::internal::graph
