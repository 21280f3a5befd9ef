#include "core/src/cpu/map_blocks.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>

namespace nestrnn::internal {
namespace {

// The most floats that an input spans along one axis of a block, so that its offsets fit 32 bits.
constexpr int64_t kMaxSpan = int64_t{1} << 27;

}  // namespace

MapBlocks::MapBlocks(std::span<const int64_t> sizes, std::span<const std::vector<int64_t>> strides,
                     int64_t capacity, int64_t vector_floats)
    : strides_(strides) {
  for (int source = static_cast<int>(sizes.size()) - 1; source >= 0; --source) {
    if (sizes[source] == 1) continue;
    const auto continues = [&](const std::vector<int64_t>& input) {
      return input[source] == input[axes_[rank_ - 1].source] * axes_[rank_ - 1].size;
    };
    if (rank_ > 0 && std::ranges::all_of(strides, continues)) {
      axes_[rank_ - 1].size *= sizes[source];
    } else {
      axes_.at(rank_++) = {sizes[source], source};
    }
  }
  if (rank_ == 0) axes_[rank_++] = {1, -1};

  for (;; inner_ *= axes_[split_++].size) {
    int64_t longest = 1;
    for (size_t i = 0; i < strides.size(); ++i)
      longest = std::max(longest, std::abs(axis_stride(split_, i)));
    chunk_ = std::clamp<int64_t>(kMaxSpan / longest, 1, capacity / inner_);
    if (chunk_ < axes_[split_].size || split_ == rank_ - 1) break;
  }
  const int64_t multiple = vector_floats / std::gcd(inner_, vector_floats);
  if (chunk_ >= axes_[split_].size) {
    chunk_ = axes_[split_].size;
  } else if (chunk_ > multiple) {
    chunk_ -= chunk_ % multiple;
  }
}

int64_t MapBlocks::axis_stride(int axis, size_t input) const {
  return axes_[axis].source < 0 ? 1 : strides_[input][axes_[axis].source];
}

int64_t MapBlocks::trips(int loop) const {
  const int64_t size = axes_[split_ + loop].size;
  return loop == 0 ? (size + chunk_ - 1) / chunk_ : size;
}

int64_t MapBlocks::stride(int loop, size_t input) const {
  return axis_stride(split_ + loop, input) * (loop == 0 ? chunk_ : 1);
}

BlockRows MapBlocks::rows(size_t input, int64_t unit) const {
  if (size() == unit) return {1, 1};
  int axis = 0;
  for (int64_t covered = 1; covered < unit; ++axis) covered *= block_extent(axis);
  BlockRows rows{1, axis_stride(axis, input)};
  for (; axis <= split_ && axis_stride(axis, input) == rows.width * rows.stride; ++axis)
    rows.width *= block_extent(axis);
  return rows;
}

void MapBlocks::append_offsets(size_t input, int64_t width, std::vector<int32_t>& offsets) const {
  const BlockRows row = rows(input);
  const size_t first = offsets.size();
  offsets.resize(first + (size() + width - 1) / width);
  int32_t* table = offsets.data() + first;
  int64_t count = 0;
  for (int64_t i = 0; i < row.width; i += width)
    table[count++] = static_cast<int32_t>(i * row.stride);
  // Each axis beyond the rows repeats the table so far.
  int64_t covered = 1;
  for (int axis = 0; axis <= split_; ++axis) {
    const int64_t extent = block_extent(axis);
    covered *= extent;
    if (covered <= std::max(row.width, width)) continue;
    const int64_t stride = axis_stride(axis, input);
    for (int64_t i = 1; i < extent; ++i) {
      for (int64_t j = 0; j < count; ++j)
        table[i * count + j] = static_cast<int32_t>(table[j] + i * stride);
    }
    count *= extent;
  }
}

}  // namespace nestrnn::internal
