#include "rnn/src/sharing.h"

#include <algorithm>

namespace nestrnn::internal {
namespace {

// In multiply-adds. Waking a thread takes tens of microseconds, and synchronising with a thread
// that is awake takes under one.
constexpr int64_t kMinWorkToWake = 5'000'000;
constexpr int64_t kMinWorkToShare = 100'000;
constexpr int64_t kMinWorkPerWave = 200'000;

// Rows per task. Each task reads all the weights, so large weights need more rows to amortise that
// cost.
constexpr int64_t kMinRows = 2;
constexpr int64_t kMinRowsForLargeWeights = 12;

int64_t work_per_step(const FusedPlan& plan, const Lengths& lengths) {
  return plan.weights() * lengths.batch();
}

}  // namespace

ThreadPool* pool_for(const FusedPlan& plan, const Lengths& lengths, const Workspace& workspace) {
  const bool pays = workspace.pool != nullptr && plan.device.is_cpu() &&
                    work_per_step(plan, lengths) * lengths.longest() >= kMinWorkToShare;
  return pays ? workspace.pool.get() : nullptr;
}

bool pays_for_waking(const FusedPlan& plan, const Lengths& lengths) {
  return work_per_step(plan, lengths) * lengths.longest() >= kMinWorkToWake;
}

Sharing share(const FusedLayer& layer, const Lengths& lengths, const ThreadPool* pool) {
  if (pool == nullptr) return {};
  const int64_t directions = std::ssize(layer);
  const int64_t threads = pool->threads() / directions;
  const bool has_few_rows = lengths.batch() < kMinRowsForLargeWeights * pool->cores();
  if (has_few_rows && pool->cores() > directions && layer[0].kernel->can_split_units())
    return {.splits_units = true};
  const int64_t min_rows = layer[0].kernel->can_split_units() ? kMinRowsForLargeWeights : kMinRows;
  const int64_t row_parts = std::clamp<int64_t>(lengths.batch() / min_rows, 1, threads);
  return {directions * row_parts, row_parts};
}

int64_t wave_steps(const FusedPlan& plan, const Lengths& lengths, const ThreadPool* pool) {
  const auto is_unshared = [&](const FusedLayer& layer) {
    const Sharing sharing = share(layer, lengths, pool);
    return layer.size() == 1 && sharing.tasks == 1 && !sharing.splits_units;
  };
  if (pool == nullptr || pool->cores() == 1 || plan.layers.size() == 1 || !lengths.is_full() ||
      !std::ranges::all_of(plan.layers, is_unshared))
    return 0;
  // At least a few tiles of the input matmul.
  return std::max<int64_t>(
      12, kMinWorkPerWave * std::ssize(plan.layers) / work_per_step(plan, lengths));
}

}  // namespace nestrnn::internal
