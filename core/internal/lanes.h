// CPU kernels for tiles of streams. In a tile, each element is `lanes` adjacent values, one for
// each stream, and sizes and strides count such elements.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace nestrnn::internal {

/// Kernels that say so may read, or write, this many floats past the end of an array.
inline constexpr int64_t kSlackFloats = 16;

/// Builds a tile [count, rows.size()] from one row of `count` values for each lane; `deinterleave`
/// is the inverse. `bytes` is the size of a value: 1, 2, 4 or 8. Neither function reads or writes
/// past the ends.
void interleave(std::span<const std::byte* const> rows, int64_t count, int64_t bytes,
                std::byte* tile);
/// `rows` may be fewer than `lanes`, and the other lanes are then dropped.
void deinterleave(const std::byte* tile, int64_t lanes, int64_t count, int64_t bytes,
                  std::span<std::byte* const> rows);

/// A copy of `count` elements, from `stride` apart at `from` to contiguous at `to`. The offsets and
/// the stride count elements, and the stride may be 0 or negative.
struct CopyRun {
  int32_t from;
  int32_t stride;
  int32_t to;
  int32_t count;
};

/// `bytes` is the size of an element with all its lanes. Nothing outside the runs is touched.
void copy_runs(std::span<const CopyRun> runs, int64_t bytes, const std::byte* from, std::byte* to);

/// [rows, depth] times [depth, columns], where each lane has its own pair of matrices.
struct LaneProduct {
  int64_t rows, depth, columns, lanes;
  int64_t a_row_stride, a_depth_stride;
  int64_t b_depth_stride, b_column_stride;
};

/// `out` is row-major. Each lane's result is bit-identical to `matmul`. The kernel may read past
/// `a` and `b`.
void lane_matmul(const LaneProduct& product, const float* a, const float* b, float* out);

}  // namespace nestrnn::internal
