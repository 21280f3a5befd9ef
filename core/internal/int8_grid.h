// The weights that the int8 kernels hold with no rounding, as those of a quantised file.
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

/// Empty if there is none, or if the kernels' sums could overflow on it. Integers get a step of 1,
/// and the kernels then give the exact sums for rows of integers from -255 to 255.
std::optional<Int8Grid> find_int8_grid(std::span<const float> weights);

/// Rounds a few of one output's `levels` the other way, so that the errors cancel in each run
/// of 32. Inputs that are large and alike, as the bins of a log spectrum are, would add them up.
void balance_rounding(std::span<const float> exact, std::span<float> levels);

}  // namespace nestrnn::internal
