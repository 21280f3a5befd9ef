#pragma once

#include <cstddef>
#include <vector>

#include "cuda/src/runtime.h"

namespace nestrnn::internal::cuda {

/// Pinned memory for one stream's copies, which then overlap other streams' work and never block
/// the host. It grows with its use.
class Staging {
 public:
  /// A larger copy goes straight from the host's own memory.
  static constexpr size_t kMaxBytes = size_t{64} << 20;

  /// Memory that is not reused until `reset`. Null if more than kMaxBytes would be in use.
  std::byte* take(size_t bytes);

  /// Call this once all the copies so far have finished.
  void reset();

  bool is_in_use() const { return total_ > 0; }

 private:
  std::vector<Owned<std::byte*, cudaFreeHost>> blocks_;  // the largest last
  size_t capacity_ = 0;                                  // of the last block, as is `used_`
  size_t used_ = 0;
  size_t total_ = 0;
};

}  // namespace nestrnn::internal::cuda
