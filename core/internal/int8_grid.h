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

}  // namespace nestrnn::internal
