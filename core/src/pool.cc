#include "core/src/pool.h"

#include <algorithm>
#include <array>
#include <bit>
#include <new>

#include "core/internal/check.h"
#include "core/internal/per_thread.h"

namespace nestrnn::internal {
namespace {

// A cached block would hide a use after free from the sanitizers.
#ifdef NESTRNN_SANITIZED
constexpr size_t kLargestCached = 0;
#else
constexpr size_t kLargestCached = size_t{256} << 10;
#endif
constexpr size_t kCacheBytes = size_t{4} << 20;

struct SizeClass {
  size_t index;
  size_t bytes;
};

// Four classes to each doubling, so that at most a fifth of a large block is waste.
constexpr SizeClass size_class(size_t bytes) {
  const size_t shift = std::max<size_t>(9, std::bit_width(bytes - 1)) - 3;
  const size_t units = ((bytes - 1) >> shift) + 1;
  return {(shift - 6) * 4 + units, units << shift};
}

void release(void* block) { ::operator delete(block, std::align_val_t{kBlockAlignment}); }

class Cache {
 public:
  ~Cache() { clear(); }

  void* take(SizeClass size) {
    Link* link = heads_[size.index];
    if (link != nullptr) {
      heads_[size.index] = link->next;
      bytes_ -= size.bytes;
    }
    return link;
  }

  void give(void* block, SizeClass size) {
    // Starting afresh also drops the sizes that nobody asks for any more.
    if (bytes_ + size.bytes > kCacheBytes) clear();
    heads_[size.index] = new (block) Link{heads_[size.index]};
    bytes_ += size.bytes;
  }

 private:
  struct Link {
    Link* next;
  };

  void clear() {
    for (Link*& head : heads_) {
      while (head != nullptr) release(std::exchange(head, head->next));
    }
    bytes_ = 0;
  }

  std::array<Link*, size_class(kCacheBytes).index> heads_{};
  size_t bytes_ = 0;
};

}  // namespace

void* allocate_block(size_t bytes) {
  if (bytes <= kLargestCached) {
    const SizeClass size = size_class(bytes);
    auto* cache = per_thread<Cache>();
    if (void* block = cache != nullptr ? cache->take(size) : nullptr) return block;
    bytes = size.bytes;
  }
  void* block = ::operator new(bytes, std::align_val_t{kBlockAlignment}, std::nothrow);
  if (block == nullptr) fail(ErrorCode::out_of_memory, "no memory for a tensor of {} bytes", bytes);
  return block;
}

void free_block(void* block, size_t bytes) noexcept {
  Cache* cache = bytes <= kLargestCached ? per_thread<Cache>() : nullptr;
  if (cache == nullptr) return release(block);
  cache->give(block, size_class(bytes));
}

}  // namespace nestrnn::internal
