#include "core/src/cpu/tiling.h"

#include <algorithm>

#include "core/internal/packed.h"

namespace nestrnn::internal {
namespace {

constexpr double kLatency = 4;  // of a multiply-add
constexpr double kCallCycles = 50;
constexpr double kLoadCycles = 0.5;
constexpr double kTileCycles = 6;
constexpr double kSpillCycles = 14;

// This many terms of one tile overlap with those of the next.
constexpr int64_t kOverlappedTerms = 12;

double cycles_per_weight(int64_t weight_bytes) {
  if (weight_bytes <= 32 << 10) return 0;
  return weight_bytes <= 1 << 20 ? 0.125 : 0.2;
}

}  // namespace

Tiling::Tiling(const TileFamily& family, int64_t outputs, int64_t positions, int64_t tallest)
    : family_(&family), tallest_(family.is_along_outputs ? INT64_MAX : tallest) {
  cover({0, family.is_along_outputs ? round_up(outputs, family.width) : outputs}, {0, positions});
}

// The best tile that fits, unless a narrower tile of the same height divides a few positions more
// evenly: 8 are 4 + 4, and not 6 + 2.
const TileKernel& Tiling::choose(int64_t outputs, int64_t positions) const {
  const TileKernel* best = nullptr;
  for (const TileKernel& kernel : family_->kernels) {
    if (kernel.outputs > std::min(outputs, tallest_) || kernel.positions > positions) continue;
    if (best == nullptr) {
      best = &kernel;
      if (positions > 16 || positions == kernel.positions) break;
    } else if (kernel.outputs != best->outputs || 2 * kernel.positions <= best->positions) {
      break;
    }
    if (positions % kernel.positions == 0) return kernel;
  }
  return best != nullptr ? *best : family_->kernels.back();
}

void Tiling::cover(Interval outputs, Interval positions) {
  const TileKernel& kernel = choose(outputs.size(), positions.size());
  const Interval done{outputs.begin, outputs.end - outputs.size() % kernel.outputs};
  const int64_t reached = positions.end - positions.size() % kernel.positions;
  parts_.at(count_++) = {&kernel, done, {positions.begin, reached}};
  if (reached < positions.end) cover(done, {reached, positions.end});
  if (done.end < outputs.end) cover({done.end, outputs.end}, positions);
}

double Tiling::cycles(int64_t groups, int64_t depth, const VectorStore& store,
                      int64_t weight_bytes) const {
  const int64_t width = family_->width;
  // The cycles of one vector multiply-add. With 16 floats Intel's servers do two in a cycle, and
  // Zen 4 one.
  const double per_vector = width > 8 ? 0.625 : 0.5;
  const bool spills = !store.is_contiguous() || store.count < width;
  const bool is_masked = store.is_contiguous() && store.count > 1 && width > 8;
  const double pieces = is_masked ? 2 : static_cast<double>(store.count) / store.piece;
  const double latency = kLatency * std::max<int64_t>(depth - kOverlappedTerms, 0);
  double total = 0;
  for (const auto& [kernel, outputs, positions] : parts()) {
    const auto tall = static_cast<double>(kernel->outputs);
    const auto wide = static_cast<double>(kernel->positions);
    const double high = family_->is_along_outputs ? tall / width : tall;
    const double loads = high + (family_->is_depthwise ? high * wide : wide);
    const bool transposes = store.has_adjacent_positions && kernel->positions >= 4;
    const double per_store = 2 * per_vector + (spills ? 1 + pieces * (transposes ? 0.5 : 1) : 0);
    const double term = std::max(
        {high * wide * per_vector, loads * kLoadCycles, tall * cycles_per_weight(weight_bytes)});
    const double tile = std::max(depth * term, latency) + high * wide * per_store + kTileCycles +
                        (spills ? kSpillCycles : 0);
    total += kCallCycles + tile * groups * outputs.size() * positions.size() / (tall * wide);
  }
  return total;
}

}  // namespace nestrnn::internal
