#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <span>
#include <vector>

namespace nestrnn::internal::graph {

/// A larger program runs eagerly, which takes memory only for the branches that it takes.
inline constexpr int64_t kLargestArena = int64_t{1} << 30;

/// A buffer, and the first and last kernels that use it.
struct BufferUse {
  int64_t bytes = 0;
  int64_t first = std::numeric_limits<int64_t>::max();
  int64_t last = -1;

  void use_at(int64_t kernel) {
    first = std::min(first, kernel);
    last = std::max(last, kernel);
  }
};

/// Gives each buffer an offset, such that those which are in use together don't overlap. Returns
/// the size of the arena.
int64_t plan_memory(std::span<const BufferUse> buffers, std::vector<int64_t>& offsets);

}  // namespace nestrnn::internal::graph
