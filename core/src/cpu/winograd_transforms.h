// The additions before and after the products of Winograd's convolution.
#pragma once

#include <array>
#include <cstdint>

namespace nestrnn::internal {

/// The tiles in a block, whose 16 products stay in the second-level cache.
inline constexpr int64_t kTiles = 64;

using TileLines = std::array<std::array<float, 2 * kTiles>, 2>;

struct WinogradTransforms {
  /// From four lines of an image to 16 parts that lie `part_stride`, for `count` tiles side by
  /// side.
  void (*input)(const float* lines, int64_t width, int64_t count, float* parts,
                int64_t part_stride);

  /// From the 16 products of a block to its two lines of results.
  void (*output)(const float* parts, int64_t part_stride, int64_t count, float bias,
                 TileLines& lines);
};

/// The transforms for the instruction set in use.
WinogradTransforms winograd_transforms();

}  // namespace nestrnn::internal
