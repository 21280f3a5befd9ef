// Which tiles a product is cut into, and what they cost.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "core/src/cpu/tile_kernels.h"

namespace nestrnn::internal {

/// Rectangles of equal tiles, which together cover outputs × positions. It allocates nothing.
class Tiling {
 public:
  struct Part {
    const TileKernel* kernel;
    Interval outputs;
    Interval positions;
  };

  Tiling() = default;

  /// Along the positions, no tile has more outputs than `tallest`, a power of two.
  Tiling(const TileFamily& family, int64_t outputs, int64_t positions, int64_t tallest);

  std::span<const Part> parts() const { return {parts_.data(), count_}; }

  /// With `depth` terms in each sum. `weight_bytes` tells which cache holds the weights.
  double cycles(int64_t groups, int64_t depth, const VectorStore& store,
                int64_t weight_bytes) const;

 private:
  void cover(Interval outputs, Interval positions);
  const TileKernel& choose(int64_t outputs, int64_t positions) const;

  const TileFamily* family_ = nullptr;
  int64_t tallest_ = 0;
  size_t count_ = 0;
  std::array<Part, 20> parts_;  // five heights by four widths
};

}  // namespace nestrnn::internal
