#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <utility>

#include <pthread.h>

namespace nestrnn::internal {

/// Calls a function as a thread exits. A thread_local's destructor would too, but glibc aborts the
/// process if it has no memory to register one.
class ThreadExit {
 public:
  explicit ThreadExit(void (*function)(void*)) : works_(pthread_key_create(&key_, function) == 0) {}
  ThreadExit(const ThreadExit&) = delete;
  ThreadExit& operator=(const ThreadExit&) = delete;

  // Deletes the key, since the host may be unloading the library that holds the function.
  ~ThreadExit() {
    if (works_.exchange(false)) pthread_key_delete(key_);
  }

  bool arrange(void* argument) const { return works_ && pthread_setspecific(key_, argument) == 0; }

 private:
  pthread_key_t key_{};
  std::atomic<bool> works_;
};

/// This thread's T, made on first use. It is null if that fails, or once the thread has begun to
/// exit, since the host's own destructors may call the library.
template <class T>
T* per_thread() {
  static constinit thread_local T* instance = nullptr;
  static constinit thread_local bool exiting = false;
  if (instance == nullptr && !exiting) [[unlikely]] {
    alignas(T) static constinit thread_local std::byte storage[sizeof(T)];
    static const ThreadExit at_exit([](void* /*storage*/) {
      exiting = true;
      std::destroy_at(std::exchange(instance, nullptr));
    });
    if (at_exit.arrange(storage)) instance = new (storage) T;
  }
  return instance;
}

}  // namespace nestrnn::internal
