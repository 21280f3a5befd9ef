// Limits on the work of this thread, which hold while the object lives.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>

namespace nestrnn::internal {

/// Bounds how much more memory tensors hold, before the system is asked for it. A few megabytes
/// more are allowed, for what the cache of blocks keeps.
class MemoryBudget {
 public:
  explicit MemoryBudget(int64_t bytes);
  ~MemoryBudget();
  MemoryBudget(const MemoryBudget&) = delete;
  MemoryBudget& operator=(const MemoryBudget&) = delete;

  /// Throws limit_exceeded if this thread has a budget that is too small.
  static void spend(size_t bytes);
  static void refund(size_t bytes) noexcept;

 private:
  MemoryBudget* outer_;
  int64_t left_;
};

/// Loops look at it between steps. An outer one that comes sooner still holds.
class Deadline {
 public:
  explicit Deadline(std::optional<std::chrono::milliseconds> time_limit);
  ~Deadline();
  Deadline(const Deadline&) = delete;
  Deadline& operator=(const Deadline&) = delete;

  /// Throws limit_exceeded once this thread's deadline has passed.
  static void check();

  /// This thread's, for kernels that can't throw. The largest time point is none.
  static std::chrono::steady_clock::time_point end();

  /// What is left of this thread's, to pass on to a helper thread.
  static std::optional<std::chrono::milliseconds> time_left();

 private:
  std::chrono::steady_clock::time_point outer_;
};

}  // namespace nestrnn::internal
