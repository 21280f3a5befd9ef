#include "core/internal/while_waiting.h"

#include <utility>

namespace nestrnn::internal {
namespace {

constinit thread_local WhileWaiting* pending = nullptr;

}  // namespace

WhileWaiting::WhileWaiting(std::function<void()> work)
    : work_(std::move(work)), outer_(std::exchange(pending, this)) {}

WhileWaiting::~WhileWaiting() { pending = outer_; }

void WhileWaiting::run() noexcept {
  if (const WhileWaiting* meanwhile = std::exchange(pending, nullptr)) meanwhile->work_();
}

}  // namespace nestrnn::internal
