#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "nestrnn/core/tensor.h"

namespace nestrnn::internal {

/// A joint walk over N tensors, with axes merged wherever all of them allow. The innermost axis
/// comes first, and there is always one. Plain arrays, so that it can be a GPU kernel's parameter.
template <size_t N>
struct Walk {
  int rank;
  int64_t sizes[kMaxRank];
  int64_t strides[N][kMaxRank];  // in elements; 0 along a broadcast axis
};

/// Each tensor must broadcast to `shape`.
template <size_t N>
Walk<N> make_walk(const Shape& shape, const std::array<const Tensor*, N>& tensors) {
  Walk<N> walk;
  walk.rank = 0;
  for (int from_end = 1; from_end <= shape.rank(); ++from_end) {
    const int64_t size = *(shape.end() - from_end);
    if (size == 1) continue;
    const int last = walk.rank - 1;
    bool merges = last >= 0;
    for (size_t i = 0; i < N; ++i) {
      const Tensor& tensor = *tensors[i];
      const bool moves = from_end <= tensor.rank() && *(tensor.shape().end() - from_end) != 1;
      const int64_t stride = moves ? *(tensor.strides().end() - from_end) : 0;
      walk.strides[i][walk.rank] = stride;
      merges = merges && stride == walk.strides[i][last] * walk.sizes[last];
    }
    if (merges) {
      walk.sizes[last] *= size;
    } else {
      walk.sizes[walk.rank++] = size;
    }
  }
  if (walk.rank == 0) {
    walk.sizes[walk.rank++] = 1;
    for (size_t i = 0; i < N; ++i) walk.strides[i][0] = 1;
  }
  return walk;
}

/// Calls `visit(offsets)` with each tensor's offset at the start of each innermost run, in
/// row-major order. The walk must not be empty.
template <size_t N, class Visit>
void for_each_run(const Walk<N>& walk, const Visit& visit) {
  std::array<int64_t, N> offsets{};
  std::array<int64_t, kMaxRank> index{};
  while (true) {
    visit(offsets);
    int axis = 1;
    for (; axis < walk.rank; ++axis) {
      const bool wraps = ++index[axis] == walk.sizes[axis];
      const int64_t move = wraps ? 1 - walk.sizes[axis] : 1;
      for (size_t i = 0; i < N; ++i) offsets[i] += move * walk.strides[i][axis];
      if (!wraps) break;
      index[axis] = 0;
    }
    if (axis >= walk.rank) return;
  }
}

}  // namespace nestrnn::internal
