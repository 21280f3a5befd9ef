#include "graph/internal/plan_cache.h"

#include <algorithm>

#include "core/internal/budgets.h"
#include "core/internal/check.h"
#include "core/internal/log.h"
#include "graph/internal/call_limits.h"
#include "graph/src/program.h"

namespace nestrnn::internal::graph {
namespace {

// A shape is compiled at its second use. Once the cache is full it needs kManyUses, so that cycling
// through many shapes doesn't keep evicting plans.
constexpr int64_t kUsesToCompile = 2;
constexpr size_t kMaxSeen = 32;
constexpr std::chrono::seconds kTimeToCompile(60);

}  // namespace

PlanCache::PlanCache(Function function, std::vector<TensorSpec> state, std::string name,
                     const PlanOptions& options)
    : function_(std::move(function)),
      state_(std::move(state)),
      name_(std::move(name)),
      options_(options) {
  options_.state = state_.size();
}

PlanCache::Entry* PlanCache::touch(Entries& entries, Signature signature) {
  const auto found = std::ranges::find_if(
      entries, [&](const Entry& entry) { return std::ranges::equal(entry.signature, signature); });
  if (found == entries.end()) return nullptr;
  entries.splice(entries.begin(), entries, found);
  return &*found;
}

std::shared_ptr<const Plan> PlanCache::find(Signature signature) const {
  const std::scoped_lock lock(mutex_);
  const Entry* entry = touch(plans_, signature);
  return entry != nullptr ? entry->plan : nullptr;
}

// Counts the uses. If it returns true, the entry has moved to `plans_`, so that no other thread
// compiles it too.
bool PlanCache::should_compile(Signature signature, int64_t uses) const {
  if (touch(seen_, signature) == nullptr) seen_.push_front({{signature.begin(), signature.end()}});
  if (seen_.size() > kMaxSeen) seen_.pop_back();
  seen_.front().uses += std::min(uses, kManyUses);
  if (seen_.front().uses < (plans_.size() < kMaxPlans ? kUsesToCompile : kManyUses)) return false;
  plans_.splice(plans_.begin(), seen_, seen_.begin());
  return true;
}

std::shared_ptr<const Plan> PlanCache::prepare(Signature signature, int64_t uses) const {
  {
    const std::scoped_lock lock(mutex_);
    if (const Entry* entry = touch(plans_, signature)) return entry->plan;
    if (!should_compile(signature, uses)) return nullptr;
  }
  try {
    std::string reason;
    std::shared_ptr<const Plan> plan = compile(signature, reason);
    std::string shapes;
    for (const TensorSpec& spec : signature) shapes += fmt::format(" {}", spec);
    log_message(LogLevel::info, "{}: for{}, {}", name_, shapes,
                plan != nullptr ? "a plan is compiled" : "it runs eagerly: " + reason);
    store(signature, plan);
    return plan;
  } catch (...) {
    const std::scoped_lock lock(mutex_);
    if (touch(plans_, signature) != nullptr) plans_.pop_front();
    throw;
  }
}

void PlanCache::store(Signature signature, const std::shared_ptr<const Plan>& plan) const {
  Entries dropped;  // to be freed outside the lock
  const std::scoped_lock lock(mutex_);
  if (Entry* entry = touch(plans_, signature)) entry->plan = plan;
  auto end = plans_.begin();
  for (int64_t kept = 0, bytes = 0; end != plans_.end(); ++end, ++kept) {
    bytes += kept > 0 && end->plan != nullptr ? end->plan->footprint() : 0;
    if (kept == kMaxPlans || bytes > kMaxBytes) break;
  }
  dropped.splice(dropped.end(), plans_, end, plans_.end());
}

std::vector<TensorSpec> PlanCache::with_state(Signature signature) const {
  std::vector<TensorSpec> inputs(signature.begin(), signature.end());
  inputs.insert(inputs.end(), state_.begin(), state_.end());
  return inputs;
}

PlanCache::Entry* PlanCache::entry_for(Signature signature) const {
  Entry* entry = touch(plans_, signature);
  return entry != nullptr ? entry : touch(seen_, signature);
}

bool PlanCache::fails_for(Signature signature) const {
  std::unique_lock lock(mutex_);
  if (const Entry* entry = entry_for(signature)) {
    if (entry->plan != nullptr) return false;
    if (entry->fails) return *entry->fails;
  }
  lock.unlock();
  bool fails = false;
  try {
    const Deadline deadline(kTimeToCompile);
    const MemoryBudget budget(kMaxRecordingBytes);
    record(function_, with_state(signature), options_.device);
  } catch (const Unrecordable&) {  // NOLINT(bugprone-empty-catch): only running it can tell
  } catch (const Error& error) {
    if (error.code() == ErrorCode::out_of_memory) throw;
    fails = error.code() == ErrorCode::invalid_argument;
  }
  lock.lock();
  if (Entry* entry = entry_for(signature)) entry->fails = fails;
  return fails;
}

std::shared_ptr<const Plan> PlanCache::compile(Signature signature, std::string& reason) const {
  try {
    const Deadline deadline(kTimeToCompile);
    const MemoryBudget budget(kMaxRecordingBytes);
    return std::make_shared<Plan>(function_, with_state(signature), options_);
  } catch (const TooCostly&) {
    throw;
  } catch (const Unrecordable& error) {
    reason = error.what();
  } catch (const Error& error) {
    // If the input is at fault, running the function eagerly reports the error again.
    if (error.code() == ErrorCode::out_of_memory) throw;
    reason = error.what();
  }
  return nullptr;
}

std::string PlanCache::describe(Signature signature) const {
  std::string reason;
  const std::shared_ptr<const Plan> plan = compile(signature, reason);
  return plan != nullptr
             ? plan->describe()
             : fmt::format("no plan, so it runs eagerly, a stream at a time: {}\n", reason);
}

}  // namespace nestrnn::internal::graph
