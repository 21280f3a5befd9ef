#include "core/internal/int8_grid.h"

#include <algorithm>
#include <cmath>

namespace nestrnn::internal {
namespace {

// Fewer weights may lie on some grid by chance.
constexpr size_t kFewestWeights = 8;

std::optional<Int8Grid> grid_of(std::span<const float> weights, float step) {
  float lowest = 0;
  float highest = 0;
  double total = 0;
  for (const float weight : weights) {
    const float level = std::rint(weight / step);
    if (!(std::abs(weight - level * step) <= 1e-6F * std::abs(weight))) return std::nullopt;
    lowest = std::min(lowest, level);
    highest = std::max(highest, level);
    total += std::abs(level);
  }
  if (highest - lowest > 255 || total > 127 * static_cast<double>(weights.size()))
    return std::nullopt;
  return Int8Grid{step, static_cast<int32_t>(std::clamp(0.0F, highest - 127, lowest + 128))};
}

}  // namespace

std::optional<Int8Grid> find_int8_grid(std::span<const float> weights) {
  float largest = 0;
  for (const float weight : weights) largest = std::max(largest, std::abs(weight));
  if (weights.size() < kFewestWeights || largest > 1e30F) return std::nullopt;
  std::optional<Int8Grid> grid = grid_of(weights, 1);
  // The largest weight may be any number of steps, since outputs may share a scale.
  for (int levels = 1; !grid && levels <= 255 && largest > 1e-30F; ++levels)
    grid = grid_of(weights, largest / static_cast<float>(levels));
  return grid;
}

}  // namespace nestrnn::internal
