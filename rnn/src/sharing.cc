#include "rnn/src/sharing.h"

#include <algorithm>

namespace nestrnn::internal {
namespace {

// In multiply-adds. Waking a thread takes tens of microseconds, and meeting one that is awake
// takes under one.
constexpr int64_t kLeastWorkToWake = 5'000'000;
constexpr int64_t kLeastWorkToShare = 100'000;
constexpr int64_t kLeastWorkInAWave = 200'000;

// A share of the rows reads all the weights. Where they are large, it needs this many to hide that.
constexpr int64_t kLeastRows = 2;
constexpr int64_t kLeastRowsForLargeWeights = 12;

int64_t work_in_a_step(const FusedPlan& plan, const Lengths& lengths) {
  return plan.weights() * lengths.batch();
}

}  // namespace

ThreadPool* pool_for(const FusedPlan& plan, const Lengths& lengths, const Workspace& workspace) {
  const bool pays = workspace.pool != nullptr && plan.device.is_cpu() &&
                    work_in_a_step(plan, lengths) * lengths.longest() >= kLeastWorkToShare;
  return pays ? workspace.pool.get() : nullptr;
}

bool pays_for_waking(const FusedPlan& plan, const Lengths& lengths) {
  return work_in_a_step(plan, lengths) * lengths.longest() >= kLeastWorkToWake;
}

Sharing share(const FusedLayer& layer, const Lengths& lengths, const ThreadPool* pool) {
  if (pool == nullptr) return {};
  const int64_t directions = std::ssize(layer);
  const int64_t threads = pool->threads() / directions;
  const bool has_few_rows = lengths.batch() < kLeastRowsForLargeWeights * pool->cores();
  if (has_few_rows && pool->cores() > directions && layer[0].kernel->can_split_units())
    return {.splits_units = true};
  const int64_t least = layer[0].kernel->can_split_units() ? kLeastRowsForLargeWeights : kLeastRows;
  const int64_t row_parts = std::clamp<int64_t>(lengths.batch() / least, 1, threads);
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
  // At least a few tiles of the inputs' product.
  return std::max<int64_t>(
      12, kLeastWorkInAWave * std::ssize(plan.layers) / work_in_a_step(plan, lengths));
}

}  // namespace nestrnn::internal
