// Host memory for tensors and nests; no part of the supported API. Each thread keeps a bounded
// cache of small blocks, so that a small op allocates in a few nanoseconds. A block may be freed on
// any thread.
#pragma once

#include <cstddef>

namespace nestrnn::detail {

inline constexpr size_t kBlockAlignment = 64;

/// Throws out_of_memory.
void* allocate_block(size_t bytes);

/// `bytes` must be the size that was passed to `allocate_block`.
void free_block(void* block, size_t bytes) noexcept;

}  // namespace nestrnn::detail
