#pragma once

#include <array>
#include <cstddef>

namespace nestrnn::internal {

/// The last few blocks that were freed and are too large for a thread's cache. A session has its
/// own, so that the large tensors of one call serve the next, and go when the session does.
class LargeBlocks {
 public:
  /// While it lives, this thread's large blocks come from these, and go to them.
  class Use {
   public:
    explicit Use(LargeBlocks& blocks);
    ~Use();
    Use(const Use&) = delete;
    Use& operator=(const Use&) = delete;

   private:
    LargeBlocks* outer_;
  };

  LargeBlocks() = default;
  ~LargeBlocks();
  LargeBlocks(const LargeBlocks&) = delete;
  LargeBlocks& operator=(const LargeBlocks&) = delete;

  /// Null if there is none of this size.
  void* take(size_t bytes);
  void give(void* block, size_t bytes);

 private:
  struct Block {
    void* memory = nullptr;
    size_t bytes = 0;
  };

  std::array<Block, 12> blocks_{};  // the latest first
};

}  // namespace nestrnn::internal
