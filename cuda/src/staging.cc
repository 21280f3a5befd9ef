#include "cuda/src/staging.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace nestrnn::internal::cuda {

std::byte* Staging::take(size_t bytes) {
  constexpr size_t kAlignment = 64;
  constexpr size_t kMinBytes = size_t{256} << 10;
  bytes = (bytes + kAlignment - 1) / kAlignment * kAlignment;
  if (total_ + bytes > kMaxBytes) return nullptr;
  if (used_ + bytes > capacity_) {
    const size_t capacity = std::max(kMinBytes, std::bit_ceil(total_ + bytes));
    blocks_.reserve(blocks_.size() + 1);
    void* memory = nullptr;
    check(cudaHostAlloc(&memory, capacity, cudaHostAllocDefault), "allocate pinned memory");
    blocks_.emplace_back(static_cast<std::byte*>(memory));
    capacity_ = capacity;
    used_ = 0;
  }
  total_ += bytes;
  return blocks_.back().get() + std::exchange(used_, used_ + bytes);
}

void Staging::reset() {
  if (blocks_.size() > 1) blocks_.erase(blocks_.begin(), blocks_.end() - 1);
  used_ = total_ = 0;
}

}  // namespace nestrnn::internal::cuda
