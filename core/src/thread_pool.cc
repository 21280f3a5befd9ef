#include "core/internal/thread_pool.h"

#include <exception>

#include "core/internal/check.h"
#include "core/internal/flush_denormals.h"

namespace nestrnn::internal {

ThreadPool::ThreadPool(int threads) {
  helpers_.reserve(threads - 1);
  try {
    while (this->threads() < threads) helpers_.emplace_back([this] { help(); });
  } catch (const std::exception& error) {
    stop();
    fail(ErrorCode::limit_exceeded, "can't start {} threads: {}", threads, error.what());
  }
}

ThreadPool::~ThreadPool() { stop(); }

void ThreadPool::stop() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  work_arrived_.notify_all();
  for (std::thread& helper : helpers_) helper.join();
}

void ThreadPool::run(int64_t count, const void* task, Call call) {
  std::unique_lock lock(mutex_);
  task_ = task;
  call_ = call;
  unclaimed_ = unfinished_ = count;
  for (int64_t i = 1; i < count; ++i) work_arrived_.notify_one();
  take_tasks(lock);
  work_done_.wait(lock, [&] { return unfinished_ == 0; });
}

void ThreadPool::take_tasks(std::unique_lock<std::mutex>& lock) {
  while (unclaimed_ > 0) {
    const int64_t index = --unclaimed_;
    lock.unlock();
    call_(task_, index);
    lock.lock();
    if (--unfinished_ == 0) work_done_.notify_one();
  }
}

void ThreadPool::help() {
  const FlushDenormals flush;  // as the caller does, for the same bits
  std::unique_lock lock(mutex_);
  while (true) {
    work_arrived_.wait(lock, [&] { return stopping_ || unclaimed_ > 0; });
    if (stopping_) return;
    take_tasks(lock);
  }
}

}  // namespace nestrnn::internal
