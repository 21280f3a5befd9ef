#include "nestrnn/core/blocks.h"

#include <algorithm>
#include <array>
#include <bit>
#include <memory>
#include <new>

#include <sys/mman.h>

#include "core/internal/budgets.h"
#include "core/internal/check.h"
#include "core/internal/large_blocks.h"
#include "core/internal/per_thread.h"

namespace nestrnn {
namespace {

using detail::kBlockAlignment;
using internal::LargeBlocks;
using internal::MemoryBudget;
using internal::per_thread;

// A cached block would hide a use after free from the sanitizers.
#ifdef NESTRNN_SANITIZED
constexpr bool kCaches = false;
#else
constexpr bool kCaches = true;
#endif
constexpr size_t kMaxCachedBytes = size_t{256} << 10;
constexpr size_t kCacheBytes = size_t{4} << 20;

struct SizeClass {
  size_t index;
  size_t bytes;
};

// Four size classes for each power of two, so that at most a fifth of a large block is waste.
constexpr SizeClass size_class(size_t bytes) {
  const size_t shift = std::max<size_t>(9, std::bit_width(bytes - 1)) - 3;
  const size_t units = ((bytes - 1) >> shift) + 1;
  return {(shift - 6) * 4 + units, units << shift};
}

void release(void* block) { ::operator delete(block, std::align_val_t{kBlockAlignment}); }

// The first touch of each small page of a large block traps into the kernel, which costs more than
// the op that fills it.
void prefer_huge_pages([[maybe_unused]] void* block, [[maybe_unused]] size_t bytes) {
#ifdef MADV_HUGEPAGE
  constexpr size_t kHugePage = size_t{2} << 20;
  if (bytes >= 2 * kHugePage && std::align(kHugePage, kHugePage, block, bytes) != nullptr) {
    ::madvise(block, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);  // a hint, which may fail
  }
#endif
}

// A per-thread cache, which keeps no more blocks of a size than its thread has allocated. A thread
// that frees what another allocates, as a server's connections free a batcher's outputs, would
// otherwise fill its cache with blocks that it never uses.
class Cache {
 public:
  ~Cache() { clear(); }

  void* take(SizeClass size) {
    ++lent_[size.index];
    Link* link = heads_[size.index];
    if (link != nullptr) {
      heads_[size.index] = link->next;
      bytes_ -= size.bytes;
    }
    return link;
  }

  bool give(void* block, SizeClass size) {
    if (lent_[size.index] == 0) return false;
    --lent_[size.index];
    // Clearing the whole cache also drops the sizes that nobody asks for any more.
    if (bytes_ + size.bytes > kCacheBytes) clear();
    heads_[size.index] = new (block) Link{heads_[size.index]};
    bytes_ += size.bytes;
    return true;
  }

 private:
  struct Link {
    Link* next;
  };

  void clear() {
    for (Link*& head : heads_) {
      while (head != nullptr) release(std::exchange(head, head->next));
    }
    MemoryBudget::refund(std::exchange(bytes_, 0));
  }

  static constexpr size_t kClasses = size_class(kCacheBytes).index;

  std::array<Link*, kClasses> heads_{};
  std::array<uint64_t, kClasses> lent_{};  // taken, and not given back
  size_t bytes_ = 0;
};

constinit thread_local LargeBlocks* large_blocks = nullptr;

}  // namespace

void* detail::allocate_block(size_t bytes) {
  const SizeClass size = size_class(bytes);
  void* block = nullptr;
  if (kCaches && bytes <= kMaxCachedBytes) {
    if (auto* cache = per_thread<Cache>()) block = cache->take(size);
  } else if (kCaches && large_blocks != nullptr) {
    block = large_blocks->take(size.bytes);
  }
  if (block != nullptr) return block;
  MemoryBudget::spend(size.bytes);
  block =
      ::operator new(kCaches ? size.bytes : bytes, std::align_val_t{kBlockAlignment}, std::nothrow);
  if (block == nullptr) internal::fail(ErrorCode::out_of_memory, "no memory for {} bytes", bytes);
  prefer_huge_pages(block, bytes);
  return block;
}

void detail::free_block(void* block, size_t bytes) noexcept {
  if (kCaches && bytes <= kMaxCachedBytes) {
    auto* cache = per_thread<Cache>();
    if (cache != nullptr && cache->give(block, size_class(bytes))) return;
  } else if (kCaches && large_blocks != nullptr) {
    return large_blocks->give(block, size_class(bytes).bytes);
  }
  release(block);
  MemoryBudget::refund(size_class(bytes).bytes);
}

LargeBlocks::Use::Use(LargeBlocks& blocks) : outer_(std::exchange(large_blocks, &blocks)) {}

LargeBlocks::Use::~Use() { large_blocks = outer_; }

LargeBlocks::~LargeBlocks() {
  for (const Block& block : blocks_) {
    release(block.memory);
    MemoryBudget::refund(block.bytes);
  }
}

void* LargeBlocks::take(size_t bytes) {
  auto* found = std::ranges::find(blocks_, bytes, &Block::bytes);
  if (found == blocks_.end()) return nullptr;
  std::rotate(found, found + 1, blocks_.end());
  return std::exchange(blocks_.back(), {}).memory;
}

void LargeBlocks::give(void* block, size_t bytes) {
  release(blocks_.back().memory);
  MemoryBudget::refund(blocks_.back().bytes);
  std::ranges::rotate(blocks_, blocks_.end() - 1);
  blocks_[0] = {block, bytes};
}

}  // namespace nestrnn
