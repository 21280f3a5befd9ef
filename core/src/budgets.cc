#include "core/internal/budgets.h"

#include <utility>

#include "core/internal/check.h"

namespace nestrnn::internal {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::milliseconds kMaxTimeLimit = std::chrono::years(100);

constexpr int64_t kMaxBudgetBytes = int64_t{1} << 62;
constexpr int64_t kSlack = 5 << 20;

constexpr double kCostlyOperations = 2e9;
constexpr double kOperationsPerByte = 16;  // the cost of faulting in and filling new memory

constinit thread_local MemoryBudget* memory_budget = nullptr;
constinit thread_local WorkBudget* work_budget = nullptr;
constinit thread_local CostTrigger* once_costly = nullptr;
constinit thread_local Clock::time_point deadline = Clock::time_point::max();
constinit thread_local std::string_view deadline_limit;

}  // namespace

MemoryBudget::MemoryBudget(int64_t bytes, std::string_view limit)
    : outer_(std::exchange(memory_budget, this)),
      left_(std::clamp<int64_t>(bytes, 0, kMaxBudgetBytes) + kSlack),
      limit_(limit) {}

MemoryBudget::~MemoryBudget() { memory_budget = outer_; }

void MemoryBudget::spend(size_t bytes) {
  for (MemoryBudget* budget = memory_budget; budget != nullptr; budget = budget->outer_) {
    if (std::cmp_greater(bytes, budget->left_))
      fail(ErrorCode::limit_exceeded, "{} bytes more would pass the limit ({})", bytes,
           budget->limit_);
  }
  CostTrigger::add(kOperationsPerByte * static_cast<double>(bytes));
  for (MemoryBudget* budget = memory_budget; budget != nullptr; budget = budget->outer_)
    budget->left_ -= static_cast<int64_t>(bytes);
}

void MemoryBudget::refund(size_t bytes) noexcept {
  for (MemoryBudget* budget = memory_budget; budget != nullptr; budget = budget->outer_)
    budget->left_ += static_cast<int64_t>(bytes);
}

WorkBudget::WorkBudget(int64_t operations)
    : outer_(std::exchange(work_budget, this)), left_(static_cast<double>(operations)) {}

WorkBudget::~WorkBudget() { work_budget = outer_; }

void WorkBudget::spend(double operations) {
  if (work_budget == nullptr) return;
  if (operations > work_budget->left_)
    fail(ErrorCode::limit_exceeded, "{:.3g} operations more would pass the limit (max_operations)",
         operations);
  CostTrigger::add(operations);
  work_budget->left_ -= operations;
}

CostTrigger::CostTrigger(std::function<void()> action)
    : outer_(std::exchange(once_costly, this)), action_(std::move(action)) {}

CostTrigger::~CostTrigger() { once_costly = outer_; }

void CostTrigger::add(double operations) {
  if (once_costly == nullptr || !once_costly->action_) return;
  once_costly->spent_ += operations;
  if (once_costly->spent_ > kCostlyOperations) std::exchange(once_costly->action_, nullptr)();
}

Deadline::Deadline(std::optional<std::chrono::milliseconds> time_limit, std::string_view limit)
    : outer_(deadline), outer_limit_(deadline_limit) {
  if (!time_limit) return;
  deadline =
      std::min(deadline, Clock::now() + std::clamp(*time_limit, -kMaxTimeLimit, kMaxTimeLimit));
  if (deadline < outer_) deadline_limit = limit;
}

Deadline::~Deadline() {
  deadline = outer_;
  deadline_limit = outer_limit_;
}

std::optional<std::chrono::milliseconds> Deadline::time_left() {
  if (deadline == Clock::time_point::max()) return std::nullopt;
  return std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
}

Clock::time_point Deadline::end() { return deadline; }

void Deadline::check() {
  if (deadline != Clock::time_point::max() && Clock::now() >= deadline)
    fail(ErrorCode::limit_exceeded, "the call has passed its deadline ({})", deadline_limit);
}

}  // namespace nestrnn::internal
