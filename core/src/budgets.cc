#include "core/internal/budgets.h"

#include <algorithm>
#include <utility>

#include "core/internal/check.h"

namespace nestrnn::internal {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::milliseconds kLongest = std::chrono::years(100);

constexpr int64_t kPlenty = int64_t{1} << 62;
constexpr int64_t kSlack = 5 << 20;

constinit thread_local MemoryBudget* budget = nullptr;
constinit thread_local Clock::time_point deadline = Clock::time_point::max();

}  // namespace

MemoryBudget::MemoryBudget(int64_t bytes)
    : outer_(std::exchange(budget, this)), left_(std::clamp<int64_t>(bytes, 0, kPlenty) + kSlack) {}

MemoryBudget::~MemoryBudget() { budget = outer_; }

void MemoryBudget::spend(size_t bytes) {
  for (MemoryBudget* one = budget; one != nullptr; one = one->outer_) {
    if (std::cmp_greater(bytes, one->left_))
      fail(ErrorCode::limit_exceeded, "{} bytes more would pass the limit (max_bytes)", bytes);
  }
  for (MemoryBudget* one = budget; one != nullptr; one = one->outer_)
    one->left_ -= static_cast<int64_t>(bytes);
}

void MemoryBudget::refund(size_t bytes) noexcept {
  for (MemoryBudget* one = budget; one != nullptr; one = one->outer_)
    one->left_ += static_cast<int64_t>(bytes);
}

Deadline::Deadline(std::optional<std::chrono::milliseconds> time_limit) : outer_(deadline) {
  if (time_limit)
    deadline = std::min(deadline, Clock::now() + std::clamp(*time_limit, -kLongest, kLongest));
}

Deadline::~Deadline() { deadline = outer_; }

std::optional<std::chrono::milliseconds> Deadline::time_left() {
  if (deadline == Clock::time_point::max()) return std::nullopt;
  return std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
}

Clock::time_point Deadline::end() { return deadline; }

void Deadline::check() {
  if (deadline != Clock::time_point::max() && Clock::now() >= deadline)
    fail(ErrorCode::limit_exceeded, "the call has passed its deadline (time_limit)");
}

}  // namespace nestrnn::internal
