// How a `FusedMap` cuts its result into blocks, and where each input lies within one.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

namespace nestrnn::internal {

/// An input within a block: rows of `width` floats that lie `stride` apart.
struct BlockRows {
  int64_t width, stride;
};

/// A block is some whole inner axes and a chunk of the next, so it is contiguous in the result.
class MapBlocks {
 public:
  static constexpr int kMaxAxes = 9;

  /// A block has at most `capacity` floats, and is whole vectors where the sizes allow.
  MapBlocks(std::span<const int64_t> sizes, std::span<const std::vector<int64_t>> strides,
            int64_t capacity, int64_t vector_floats);

  /// The floats in a block, and in the last of each sweep along the split axis.
  int64_t size() const { return inner_ * chunk_; }
  int64_t last_size() const { return inner_ * ((axes_[split_].size - 1) % chunk_ + 1); }

  /// The loops that visit the blocks, innermost first: the chunks, and then each outer axis.
  int loops() const { return rank_ - split_; }
  int64_t trips(int loop) const;
  int64_t stride(int loop, size_t input) const;

  /// The longest evenly strided rows that the input's strides allow. With that width as `unit`, it
  /// gives the next level: the longest evenly strided runs of such rows.
  BlockRows rows(size_t input, int64_t unit = 1) const;

  /// Appends the input's offset at every `width`th float of a block. `width` divides the width of
  /// its rows, or one row is the whole block, or it is the floats in a row of rows.
  void append_offsets(size_t input, int64_t width, std::vector<int32_t>& offsets) const;

 private:
  struct Axis {
    int64_t size;
    int source;  // its innermost axis in `strides_`, or -1 for a scalar
  };

  int64_t axis_stride(int axis, size_t input) const;
  int64_t block_extent(int axis) const { return axis == split_ ? chunk_ : axes_[axis].size; }

  std::span<const std::vector<int64_t>> strides_;
  std::array<Axis, kMaxAxes> axes_{};  // merged, innermost first
  int rank_ = 0;
  int split_ = 0;
  int64_t inner_ = 1;  // the floats in the axes before the split one
  int64_t chunk_ = 1;
};

}  // namespace nestrnn::internal
