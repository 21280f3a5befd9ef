// The part of a Contraction whose positions share their taps, as a product of tiles.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "core/internal/contraction.h"
#include "core/src/cpu/filter.h"
#include "core/src/cpu/tiling.h"
#include "core/src/cpu/window_classes.h"

namespace nestrnn::internal {

/// It picks the cheapest family of tiles, and allocates nothing.
class Region {
 public:
  Region(const Filter& filter, const ContractionShape& shape, const WindowClass& down,
         const WindowClass& across, const Band& band);

  double cycles() const { return best_.cycles; }
  bool reads_past_x() const { return best_.reads_past_x; }

  /// The product's `positions` are null: see `append_positions`.
  const TileProduct& product() const { return product_; }
  Tiling tiling() const;
  void append_positions(std::vector<Position>& positions) const;

  /// The number of positions that stay in the cache while all the weights pass over them.
  int64_t block() const;

 private:
  /// A loop over positions, with strides in floats.
  struct Loop {
    int64_t count = 1;
    int64_t x = 0;
    int64_t out = 0;
  };
  using Loops = std::array<Loop, 4>;  // innermost first

  /// A way to run the region. Along the positions, the first loop is cut into vectors, which are
  /// `vector` of its iterations long.
  struct Choice {
    const TileFamily* family = nullptr;
    Loops loops{};
    int64_t vector = 1;
    VectorStore store{};
    bool reads_past_x = false;
    double cycles = 0;
  };

  static Loops merged(Loops loops);
  static int64_t count_positions(const Choice& choice);
  void consider(Choice choice);
  void consider_vectors(const TileFamily& family, const Loops& loops);

  const Filter& filter_;
  TileProduct product_;
  Position origin_{};
  int64_t depth_;
  Choice best_;
};

}  // namespace nestrnn::internal
