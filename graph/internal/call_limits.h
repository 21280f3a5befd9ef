// How the limits on a call hold while it compiles and runs plans.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <optional>

namespace nestrnn::internal::graph {

/// The memory that recording may take. It computes constants that no call may need, such as those
/// of a branch that none takes.
inline constexpr int64_t kBytesToRecord = int64_t{1} << 30;

/// How long a call with this time limit may compile before its own time starts. Recording computes
/// all that is constant, so it needs a limit; but a short one must not rule out plans.
inline std::optional<std::chrono::milliseconds> time_to_compile(
    std::optional<std::chrono::milliseconds> time_limit) {
  constexpr std::chrono::milliseconds kLeast(1000);
  return time_limit ? std::optional(std::max(*time_limit, kLeast)) : std::nullopt;
}

/// For a region's function: the loop iterations that its stream's regions have taken in this call.
/// The function adds its own, so that one limit covers them all.
int64_t& region_iterations();

}  // namespace nestrnn::internal::graph
