#pragma once

#include <exception>
#include <list>
#include <mutex>

#include "nestrnn/core/tensor.h"
#include "nestrnn/nest/nest.h"

namespace nestrnn::python {

struct Answer {
  uint64_t ticket = 0;
  Nest<Tensor> output{};
  std::exception_ptr error{};
};

/// Takes answers from a batcher's thread to an event loop, which watches the file descriptor. So
/// the batcher never needs the GIL, and a batch costs one wake-up.
class Mailbox {
 public:
  Mailbox();
  ~Mailbox();
  Mailbox(const Mailbox&) = delete;
  Mailbox& operator=(const Mailbox&) = delete;

  /// An eventfd, which is readable while answers wait.
  int descriptor() const { return descriptor_; }

  /// Splices the answers in, which can't fail.
  void post(std::list<Answer>& answers) noexcept;
  std::list<Answer> take();

 private:
  int descriptor_;
  std::mutex mutex_;
  std::list<Answer> answers_;
};

}  // namespace nestrnn::python
