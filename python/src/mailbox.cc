#include "mailbox.h"

#include <system_error>

#include <sys/eventfd.h>
#include <unistd.h>

#include "errors.h"

namespace nestrnn::python {

Mailbox::Mailbox() : descriptor_(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  if (descriptor_ < 0)
    fail(ErrorCode::io, "can't make an eventfd: {}", std::generic_category().message(errno));
}

Mailbox::~Mailbox() { ::close(descriptor_); }

void Mailbox::post(std::list<Answer>& answers) noexcept {
  std::unique_lock lock(mutex_);
  const bool was_empty = answers_.empty();
  answers_.splice(answers_.end(), answers);
  lock.unlock();
  if (was_empty) ::eventfd_write(descriptor_, 1);
}

// The eventfd is cleared first, so that a later answer sets it again.
std::list<Answer> Mailbox::take() {
  eventfd_t count = 0;
  ::eventfd_read(descriptor_, &count);
  const std::scoped_lock lock(mutex_);
  return std::exchange(answers_, {});
}

}  // namespace nestrnn::python
