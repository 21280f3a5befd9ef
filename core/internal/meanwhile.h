#pragma once

#include <functional>

namespace nestrnn::internal {

/// Work for the host to do while a GPU is busy. While this lives, the first call on this thread
/// that is about to wait for a session's work runs `work` first, outside that session. It must not
/// throw.
class Meanwhile {
 public:
  explicit Meanwhile(std::function<void()> work);
  ~Meanwhile();
  Meanwhile(const Meanwhile&) = delete;
  Meanwhile& operator=(const Meanwhile&) = delete;

  /// For a back end. It does nothing if there is no such work, or it is done.
  static void run() noexcept;

 private:
  std::function<void()> work_;
  Meanwhile* outer_;
};

}  // namespace nestrnn::internal
