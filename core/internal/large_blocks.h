#pragma once

#include <array>
#include <cstddef>

namespace nestrnn::internal {

/// A cache of the last few freed blocks that are too large for the per-thread cache. Each session
/// has one, so that a call reuses the large tensors of the previous call, and the memory is
/// released with the session.
class LargeBlocks {
 public:
  /// While it lives, this thread allocates large blocks from `blocks`, and frees them there.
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
