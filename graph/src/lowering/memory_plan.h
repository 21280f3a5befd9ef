#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <span>
#include <vector>

namespace nestrnn::internal::graph {

/// A program that needs more runs eagerly, and so uses memory only for the branches it takes.
inline constexpr int64_t kMaxArenaBytes = int64_t{1} << 30;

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

/// Gives each buffer an offset, such that buffers which are live together don't overlap. Returns
/// the size of the arena.
int64_t plan_memory(std::span<const BufferUse> buffers, std::vector<int64_t>& offsets);

}  // namespace nestrnn::internal::graph
