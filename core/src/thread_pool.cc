#include "core/internal/thread_pool.h"

#include <algorithm>
#include <exception>
#include <memory>

#include <sched.h>
#include <unistd.h>

#include "core/internal/check.h"
#include "core/internal/flush_denormals.h"

namespace nestrnn::internal {
namespace {

int64_t usable_cores() {
#ifdef CPU_COUNT
  if (cpu_set_t set; ::sched_getaffinity(0, sizeof(set), &set) == 0) return CPU_COUNT(&set);
#endif
  return std::max(1U, std::thread::hardware_concurrency());
}

// Spins for a few microseconds, and then yields, to let a thread that has work take the core.
template <class Condition>
void spin_until(const Condition& is_met) {
  constexpr int kSpins = 200;
  for (int spins = 0; !is_met(); spins = std::min(spins + 1, kSpins)) {
    if (spins == kSpins) std::this_thread::yield();
#ifdef __x86_64__
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    asm volatile("isb");
#endif
  }
}

}  // namespace

void check_thread_count(int threads) {
  constexpr int kMaxThreads = 1024;
  require(threads >= 1 && threads <= kMaxThreads, "expected 1 to {} threads, got {}", kMaxThreads,
          threads);
}

ThreadPool::ThreadPool(int threads)
    : cores_(std::min<int64_t>(threads, usable_cores())), process_(::getpid()) {
  try {
    for (int64_t index = 1; index < threads; ++index) {
      Helper& helper = helpers_.emplace_back();
      helper.thread = std::thread([this, &helper, index] { helper_loop(helper, index); });
    }
  } catch (const std::exception& error) {
    stop();
    fail(ErrorCode::limit_exceeded, "can't start {} threads: {}", threads, error.what());
  }
}

ThreadPool::~ThreadPool() { stop(); }

// After a fork the helper threads are gone. Their mutexes and condition variables would wait for
// them for ever, even in their destructors, so they are constructed afresh.
void ThreadPool::forget_helpers_after_fork() {
  const int process = ::getpid();
  if (std::exchange(process_, process) == process) return;
  for (Helper& helper : helpers_) std::construct_at(&helper);
}

void ThreadPool::stop() {
  forget_helpers_after_fork();
  rest();
  for (Helper& helper : helpers_) {
    {
      const std::scoped_lock lock(helper.mutex);
      helper.stops = true;
    }
    helper.woken.notify_one();
    if (helper.thread.joinable()) helper.thread.join();
  }
}

bool ThreadPool::begin_call() {
  const bool is_in_burst = Clock::now() - last_call_end_ < kShortGap;
  if (is_in_burst != is_in_burst_.load(std::memory_order_relaxed)) is_in_burst_ = is_in_burst;
  return is_in_burst;
}

void ThreadPool::rest() {
  last_call_end_ = Clock::now();
  while (awake_ > 0) helpers_[--awake_].is_awake = false;
}

void ThreadPool::run(int64_t count, const void* task, Call call) {
  if (awake_ == 0) forget_helpers_after_fork();
  task_ = task;
  call_ = call;
  for (int64_t i = 1; i < count; ++i)
    helpers_[i - 1].state.store(TaskState::offered, std::memory_order_release);
  while (awake_ < count - 1) {
    Helper& helper = helpers_[awake_++];
    {
      const std::scoped_lock lock(helper.mutex);
      helper.is_awake = true;
    }
    helper.woken.notify_one();
  }
  call(task, 0);
  for (int64_t i = count - 1; i > 0; --i) try_run_task(helpers_[i - 1], i);
  for (int64_t i = 1; i < count; ++i)
    spin_until(
        [&] { return helpers_[i - 1].state.load(std::memory_order_acquire) == TaskState::none; });
}

bool ThreadPool::try_run_task(Helper& helper, int64_t index) const {
  TaskState expected = TaskState::offered;
  if (helper.state.load(std::memory_order_relaxed) != expected ||
      !helper.state.compare_exchange_strong(expected, TaskState::taken, std::memory_order_acquire))
    return false;
  call_(task_, index);
  helper.state.store(TaskState::none, std::memory_order_release);
  return true;
}

void ThreadPool::helper_loop(Helper& helper, int64_t index) const {
  const FlushDenormals flush;  // as on the calling thread, so that results match
  while (true) {
    if (!helper.is_awake) {
      std::unique_lock lock(helper.mutex);
      helper.woken.wait(lock, [&] { return helper.stops || helper.is_awake; });
      if (helper.stops) return;
    }
    while (helper.is_awake)
      spin_until([&] { return try_run_task(helper, index) || !helper.is_awake; });
    if (!is_in_burst_) continue;
    const auto end = Clock::now() + kShortGap;
    spin_until([&] { return helper.is_awake || Clock::now() > end; });
  }
}

}  // namespace nestrnn::internal
