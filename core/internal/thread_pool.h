#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <mutex>
#include <thread>

namespace nestrnn::internal {

/// Helper threads for one caller at a time. Once woken they spin, waiting for tasks, until `rest`
/// sends them back to sleep; that makes a task for each step of a sequence worthwhile. Nothing is
/// allocated, whereas Eigen's pool puts each task on the heap. In a forked process the helpers are
/// gone, and the caller does all the work.
class ThreadPool {
 public:
  /// `threads` counts the caller's own.
  explicit ThreadPool(int threads);
  ~ThreadPool();
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;

  int64_t threads() const { return std::ssize(helpers_) + 1; }

  /// `threads()`, limited to the cores that the process may use.
  int64_t cores() const { return cores_; }

  /// Calls `task(0)` to `task(count - 1)`, which must not throw, and returns when all are done.
  /// Task i is always offered to thread i, whose cache stays warm. The caller takes any task that
  /// has not been started, so helpers that get no core delay nothing.
  template <class Task>
  void run(int64_t count, const Task& task) {
    run(count, &task,
        [](const void* erased, int64_t i) { (*static_cast<const Task*>(erased))(i); });
  }

  /// Ends a call, whether or not it had tasks. If the call closely followed the previous one,
  /// helpers that are awake spin for another `kShortGap`, since the next call is likely to come as
  /// soon.
  void rest();

  /// Starts a call, and returns whether it closely follows the previous one. Handing over a task
  /// then takes under a microsecond, and otherwise tens.
  bool begin_call();

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr std::chrono::microseconds kShortGap{50};

  using Call = void (*)(const void* task, int64_t index);

  enum class TaskState : uint8_t { none, offered, taken };

  struct Helper {
    alignas(64) std::atomic<TaskState> state = TaskState::none;
    std::atomic<bool> is_awake = false;
    bool stops = false;
    std::mutex mutex;
    std::condition_variable woken;
    std::thread thread;
  };

  void run(int64_t count, const void* task, Call call);
  bool try_run_task(Helper& helper, int64_t index) const;
  void helper_loop(Helper& helper, int64_t index) const;
  void stop();
  void forget_helpers_after_fork();

  const void* task_ = nullptr;
  Call call_ = nullptr;
  int64_t cores_;
  int process_;
  int64_t awake_ = 0;  // this many helpers, from the first, are awake
  Clock::time_point last_call_end_{};
  std::atomic<bool> is_in_burst_ = false;
  std::deque<Helper> helpers_;
};

/// Throws unless a host asks for 1 to 1,024 threads.
void check_thread_count(int threads);

}  // namespace nestrnn::internal
