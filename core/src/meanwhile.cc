#include "core/internal/meanwhile.h"

#include <utility>

namespace nestrnn::internal {
namespace {

constinit thread_local Meanwhile* pending = nullptr;

}  // namespace

Meanwhile::Meanwhile(std::function<void()> work)
    : work_(std::move(work)), outer_(std::exchange(pending, this)) {}

Meanwhile::~Meanwhile() { pending = outer_; }

void Meanwhile::run() noexcept {
  if (const Meanwhile* meanwhile = std::exchange(pending, nullptr)) meanwhile->work_();
}

}  // namespace nestrnn::internal
