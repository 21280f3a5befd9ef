// Limits on the work of this thread, each in force while its object lives. `limit` is the name of
// the option that sets the limit, for the error message, and must be a literal.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>

namespace nestrnn::internal {

/// Bounds the additional memory that tensors hold, checked before each system allocation. A few
/// extra megabytes are allowed for the block cache.
class MemoryBudget {
 public:
  explicit MemoryBudget(int64_t bytes, std::string_view limit = "max_bytes");
  ~MemoryBudget();
  MemoryBudget(const MemoryBudget&) = delete;
  MemoryBudget& operator=(const MemoryBudget&) = delete;

  /// Throws limit_exceeded if this thread has a budget that is too small.
  static void spend(size_t bytes);
  static void refund(size_t bytes) noexcept;

 private:
  MemoryBudget* outer_;
  int64_t left_;
  std::string_view limit_;
};

/// Bounds the multiply-adds of eager ops. Only the innermost budget counts.
class WorkBudget {
 public:
  explicit WorkBudget(int64_t operations);
  ~WorkBudget();
  WorkBudget(const WorkBudget&) = delete;
  WorkBudget& operator=(const WorkBudget&) = delete;

  /// Each op calls this before it starts. Throws limit_exceeded if too few operations are left.
  static void spend(double operations);

 private:
  WorkBudget* outer_;
  double left_;
};

/// Calls `action` once, just before the estimated cost of this thread's allocations and ops reaches
/// some tens of milliseconds. A check that is too slow for every small call can then run for the
/// large ones.
class CostTrigger {
 public:
  explicit CostTrigger(std::function<void()> action);
  ~CostTrigger();
  CostTrigger(const CostTrigger&) = delete;
  CostTrigger& operator=(const CostTrigger&) = delete;

  static void add(double operations);

 private:
  CostTrigger* outer_;
  std::function<void()> action_;
  double spent_ = 0;
};

/// A time limit, which loops check between steps. An enclosing deadline that is earlier still
/// holds.
class Deadline {
 public:
  explicit Deadline(std::optional<std::chrono::milliseconds> time_limit,
                    std::string_view limit = "time_limit");
  ~Deadline();
  Deadline(const Deadline&) = delete;
  Deadline& operator=(const Deadline&) = delete;

  /// Throws limit_exceeded once this thread's deadline has passed.
  static void check();

  /// This thread's deadline, for kernels that can't throw. `time_point::max()` means none.
  static std::chrono::steady_clock::time_point end();

  /// The time until this thread's deadline, to pass on to a helper thread.
  static std::optional<std::chrono::milliseconds> time_left();

 private:
  std::chrono::steady_clock::time_point outer_;
  std::string_view outer_limit_;
};

/// Calls `run(first, count)` for blocks of a product's rows, and checks the deadline between them.
template <class Run>
void for_row_blocks(int64_t rows, int64_t operations_per_row, const Run& run) {
  constexpr int64_t kOperationsPerBlock = int64_t{1} << 32;
  const int64_t block =
      std::max<int64_t>(64, kOperationsPerBlock / std::max<int64_t>(operations_per_row, 1));
  for (int64_t first = 0; first < rows; first += block) {
    Deadline::check();
    run(first, std::min(block, rows - first));
  }
}

}  // namespace nestrnn::internal
