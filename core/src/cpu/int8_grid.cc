#include "core/internal/int8_grid.h"

#include <algorithm>
#include <cmath>

namespace nestrnn::internal {
namespace {

// Fewer weights may lie on some grid by chance.
constexpr size_t kMinWeights = 8;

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
  if (weights.size() < kMinWeights || largest > 1e30F) return std::nullopt;
  std::optional<Int8Grid> grid = grid_of(weights, 1);
  // The largest weight may be any number of steps, since outputs may share a scale.
  for (int levels = 1; !grid && levels <= 255 && largest > 1e-30F; ++levels)
    grid = grid_of(weights, largest / static_cast<float>(levels));
  return grid;
}

void balance_rounding(std::span<const float> exact, std::span<float> levels) {
  constexpr size_t kRun = 32;
  double residual = 0;
  for (size_t first = 0; first < exact.size(); first += kRun) {
    const size_t end = std::min(first + kRun, exact.size());
    for (size_t k = first; k < end; ++k) residual += exact[k] - levels[k];
    while (std::abs(residual) > 0.5) {
      // The weight that was nearest to halfway gains the least error.
      const float side = residual > 0 ? 1 : -1;
      const auto room = [&](size_t k) {
        return side * levels[k] < 127 ? side * (exact[k] - levels[k]) : 0;
      };
      size_t best = first;
      for (size_t k = first + 1; k < end; ++k) best = room(k) > room(best) ? k : best;
      if (room(best) <= 0) break;
      levels[best] += side;
      residual -= side;
    }
  }
}

}  // namespace nestrnn::internal
