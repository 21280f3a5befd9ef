#pragma once

namespace nestrnn::internal {

/// This thread's T, made on first use. It is null once the thread has begun to exit, since the
/// host's own static and thread-local objects may call the library from their destructors.
template <class T>
T* per_thread() {
  static constinit thread_local T* instance = nullptr;
  static constinit thread_local bool exiting = false;
  if (instance == nullptr && !exiting) [[unlikely]] {
    struct Holder {
      T value;
      ~Holder() {
        instance = nullptr;
        exiting = true;
      }
    };
    static thread_local Holder holder;
    instance = &holder.value;
  }
  return instance;
}

}  // namespace nestrnn::internal
