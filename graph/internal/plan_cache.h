#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "graph/internal/plan.h"

namespace nestrnn::internal::graph {

/// A function, and its plans for the input shapes that have recurred. Any thread may use it. Where
/// it gives no plan, run the function eagerly.
class PlanCache {
 public:
  static constexpr size_t kMostPlans = 32;
  /// Of all the plans but the latest.
  static constexpr int64_t kMostBytes = 256 << 20;

  /// Enough to compile at once.
  static constexpr int64_t kManyUses = 16;

  /// The function takes a signature's inputs and then `state`, which its last results replace.
  PlanCache(Function function, std::vector<TensorSpec> state, std::string name,
            const PlanOptions& options);

  /// The inputs of one stream. One with no rank is None.
  using Signature = std::span<const TensorSpec>;

  const Function& function() const { return function_; }

  /// Null if there is none yet. It never compiles, nor waits for a thread that does.
  std::shared_ptr<const Plan> find(Signature signature) const;

  /// The same, but it counts so many uses, and compiles on this thread if they make it pay.
  /// Throws TooCostly.
  std::shared_ptr<const Plan> prepare(Signature signature, int64_t uses) const;

  /// Whether recording the function fails as it does for inputs of a wrong shape. The answer for a
  /// shape is remembered, and one that has a plan costs nothing.
  bool fails_for(Signature signature) const;

  /// The plan as text, or why there can be none.
  std::string describe(Signature signature) const;

 private:
  struct Entry {
    std::vector<TensorSpec> signature;
    std::shared_ptr<const Plan> plan{};  // null while it compiles, or if it can't
    int64_t uses = 0;
    std::optional<bool> fails{};
  };
  using Entries = std::list<Entry>;  // the latest first

  static Entry* touch(Entries& entries, Signature signature);
  Entry* entry_for(Signature signature) const;
  std::vector<TensorSpec> with_state(Signature signature) const;
  bool is_due(Signature signature, int64_t uses) const;
  void store(Signature signature, const std::shared_ptr<const Plan>& plan) const;
  /// Null, with the reason set, if the function can't be compiled.
  std::shared_ptr<const Plan> compile(Signature signature, std::string& reason) const;

  Function function_;
  std::vector<TensorSpec> state_;
  std::string name_;
  PlanOptions options_;

  mutable std::mutex mutex_;
  mutable Entries plans_;
  mutable Entries seen_;  // with no plan yet
};

}  // namespace nestrnn::internal::graph
