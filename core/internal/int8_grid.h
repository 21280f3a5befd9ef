// Finds weights that int8 can hold exactly, such as those from a quantised file.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

namespace nestrnn::internal {

/// Each weight of one output is step * (byte + offset), for a signed byte.
struct Int8Grid {
  float step = 0;
  int32_t offset = 0;
};

/// The grid on which one output's weights lie. Empty if there is none, or if the kernels' sums
/// could overflow on it. Integer weights get a step of 1, and the kernels then give exact sums for
/// input rows of integers from -255 to 255.
std::optional<Int8Grid> find_int8_grid(std::span<const float> weights);

/// Rounds a few of one output's `levels` the other way, so that the errors cancel in each run of
/// 32. Inputs that are large and alike, as the bins of a log spectrum are, would otherwise
/// accumulate the errors.
void balance_rounding(std::span<const float> exact, std::span<float> levels);

}  // namespace nestrnn::internal
