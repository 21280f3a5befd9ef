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

/// A function, and its plans for the input shapes that have recurred. It is thread-safe. When it
/// returns no plan, run the function eagerly.
class PlanCache {
 public:
  static constexpr size_t kMaxPlans = 32;
  /// The limit on the total footprint of all plans but the most recently used.
  static constexpr int64_t kMaxBytes = 256 << 20;

  /// Passing this many uses to `prepare` compiles at once.
  static constexpr int64_t kManyUses = 16;

  /// The function takes a signature's inputs and then `state`, which its last results replace.
  PlanCache(Function function, std::vector<TensorSpec> state, std::string name,
            const PlanOptions& options);

  /// The input specs of one stream. A spec with no rank stands for None.
  using Signature = std::span<const TensorSpec>;

  const Function& function() const { return function_; }

  /// The cached plan, or null. It never compiles, nor waits for a thread that is compiling.
  std::shared_ptr<const Plan> find(Signature signature) const;

  /// Like `find`, but adds `uses` to the signature's count, and compiles on this thread once the
  /// count is high enough. Throws TooCostly.
  std::shared_ptr<const Plan> prepare(Signature signature, int64_t uses) const;

  /// Whether recording the function throws invalid_argument, as for inputs of a wrong shape. The
  /// answer is cached, and a signature that has a plan needs no recording.
  bool fails_for(Signature signature) const;

  /// The plan as text, or why there can be none.
  std::string describe(Signature signature) const;

 private:
  struct Entry {
    std::vector<TensorSpec> signature;
    std::shared_ptr<const Plan> plan{};  // null while compiling, or if compiling failed
    int64_t uses = 0;
    std::optional<bool> fails{};
  };
  using Entries = std::list<Entry>;  // most recently used first

  static Entry* touch(Entries& entries, Signature signature);
  Entry* entry_for(Signature signature) const;
  std::vector<TensorSpec> with_state(Signature signature) const;
  bool should_compile(Signature signature, int64_t uses) const;
  void store(Signature signature, const std::shared_ptr<const Plan>& plan) const;
  /// Null, with the reason set, if the function can't be compiled.
  std::shared_ptr<const Plan> compile(Signature signature, std::string& reason) const;

  Function function_;
  std::vector<TensorSpec> state_;
  std::string name_;
  PlanOptions options_;

  mutable std::mutex mutex_;
  mutable Entries plans_;
  mutable Entries seen_;  // signatures that have no plan yet
};

}  // namespace nestrnn::internal::graph
