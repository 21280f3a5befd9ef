#pragma once

#include <functional>

namespace nestrnn::internal {

/// Work for the host to do while a GPU is busy. While this object lives, the first call on this
/// thread that is about to wait for a session's work runs `work` first, outside that session.
/// `work` must not throw.
class WhileWaiting {
 public:
  explicit WhileWaiting(std::function<void()> work);
  ~WhileWaiting();
  WhileWaiting(const WhileWaiting&) = delete;
  WhileWaiting& operator=(const WhileWaiting&) = delete;

  /// A back end calls this before it waits. It does nothing if no work is pending.
  static void run() noexcept;

 private:
  std::function<void()> work_;
  WhileWaiting* outer_;
};

}  // namespace nestrnn::internal
