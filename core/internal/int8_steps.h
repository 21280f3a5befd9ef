// The weights that the int8 kernels hold with no rounding.
#pragma once

#include <algorithm>
#include <cmath>
#include <optional>
#include <span>

namespace nestrnn::internal {

/// The step of which each of one output's weights is a multiple, from -127 to 127 times, if there
/// is one. The weights of a quantised file have one, but their largest need not be 127 times it.
inline std::optional<float> exact_int8_step(std::span<const float> weights) {
  float largest = 0;
  for (const float weight : weights) largest = std::max(largest, std::abs(weight));
  if (largest > 1e30F) return std::nullopt;
  for (int levels = 127; levels > 0; --levels) {
    const float step = largest / static_cast<float>(levels);
    const auto is_multiple = [&](float weight) {
      return weight == 0 ||
             (std::isnormal(step) &&
              std::abs(weight - std::rint(weight / step) * step) <= 1e-6F * std::abs(weight));
    };
    if (std::ranges::all_of(weights, is_multiple)) return step;
  }
  return std::nullopt;
}

}  // namespace nestrnn::internal
