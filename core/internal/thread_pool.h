#pragma once

#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <thread>
#include <vector>

namespace nestrnn::internal {

/// Helper threads for one caller at a time. They sleep between calls, and a call allocates nothing,
/// which Eigen's pool can't offer: it puts each task on the heap.
class ThreadPool {
 public:
  /// `threads` counts the caller's own.
  explicit ThreadPool(int threads);
  ~ThreadPool();
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;

  int64_t threads() const { return std::ssize(helpers_) + 1; }

  /// Calls `task(0)` to `task(count - 1)`, which must not throw, and returns when all are done.
  /// The caller takes tasks too, so helpers that get no core delay nothing.
  template <class Task>
  void run(int64_t count, const Task& task) {
    run(count, &task,
        [](const void* erased, int64_t i) { (*static_cast<const Task*>(erased))(i); });
  }

 private:
  using Call = void (*)(const void* task, int64_t index);

  void run(int64_t count, const void* task, Call call);
  void take_tasks(std::unique_lock<std::mutex>& lock);
  void help();
  void stop();

  std::mutex mutex_;
  std::condition_variable work_arrived_;
  std::condition_variable work_done_;
  const void* task_ = nullptr;
  Call call_ = nullptr;
  int64_t unclaimed_ = 0;
  int64_t unfinished_ = 0;
  bool stopping_ = false;
  std::vector<std::thread> helpers_;
};

}  // namespace nestrnn::internal
