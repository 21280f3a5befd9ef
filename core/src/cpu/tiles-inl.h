// How a product is cut into tiles that fit the registers. Highway includes this once for each
// instruction set. A `Tiles` has `multiply<rows, panels>(row, panel)` for one tile, the `product`,
// and the number of vector registers that it can count on.
#if defined(NESTRNN_TILES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef NESTRNN_TILES_INL_H
#undef NESTRNN_TILES_INL_H
#else
#define NESTRNN_TILES_INL_H
#endif

#include <algorithm>

#include <hwy/cache_control.h>

#include "core/src/cpu/gemm.h"
#include "core/src/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nestrnn::internal::HWY_NAMESPACE {

inline constexpr int kPanelVectors = 2;
inline constexpr int64_t kPanelWidth = kPanelVectors * kLanes;
inline constexpr int kMaxTileRows = 6;
inline constexpr int kRegisters =
    HWY_ARCH_ARM_A64 || (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3) ? 32 : 16;

/// A tall tile reads too few sequential address streams for the processor to fetch them from memory
/// in time.
inline constexpr int64_t kPrefetchSteps = 64;

/// The number of panels in a tile of `rows` rows: enough independent sums to hide the latency of a
/// multiply-add, and few enough to stay in registers.
constexpr int panels_for(int rows, int registers) {
  if (registers == 32) return rows <= 3 ? 4 : 2;
  return rows == 1 ? 4 : std::max(1, kMaxTileRows / rows);
}

/// The row and vector of a tile's nth sum. The order keeps the shorter side of the tile in
/// registers, and streams the other.
template <int kRows, int kVectors>
struct SumIndex {
  constexpr explicit SumIndex(int n)
      : row(kRows > kVectors ? n / kVectors : n % kRows),
        vector(kRows > kVectors ? n % kVectors : n / kRows) {}

  int row;
  int vector;
};

/// `count` tiles below each other, `panels` wide, which is at most kPanels.
template <int kRows, int kPanels, class Tiles>
HWY_NOINLINE void multiply_column(const Tiles& tiles, int64_t row, int64_t count, int64_t panel,
                                  int64_t panels) {
  if constexpr (kPanels > 1) {
    if (panels < kPanels)
      return multiply_column<kRows, kPanels - 1>(tiles, row, count, panel, panels);
  }
  const Tiles local = tiles;  // a local copy, which no store can alias, stays in registers
  for (int64_t tile = 0; tile < count; ++tile)
    local.template multiply<kRows, kPanels>(row + tile * kRows, panel);
}

/// Each group of panels is read once from memory, and then serves every tile of rows from the
/// cache: first `tall` tiles of kRows, and then `short_tiles` of one row fewer.
template <int kRows, class Tiles>
void sweep(const Tiles& tiles, int64_t tall = 1, int64_t short_tiles = 0) {
  constexpr int kPanels = panels_for(kRows, Tiles::kUsableRegisters);
  const Product& product = tiles.product;
  const int64_t groups = (product.b.count + kPanels - 1) / kPanels;
  for (int64_t i = 0; i < groups; ++i) {
    const int64_t panel = (product.backwards ? groups - 1 - i : i) * kPanels;
    const int64_t left = product.b.count - panel;
    multiply_column<kRows, kPanels>(tiles, 0, tall, panel, left);
    if constexpr (kRows > 3) {
      if (short_tiles > 0)
        multiply_column<kRows - 1, kPanels>(tiles, tall * kRows, short_tiles, panel, left);
    }
  }
}

template <class Tiles>
void multiply_all(const Tiles& tiles) {
  const int64_t rows = tiles.product.rows;
  if (rows == 0) return;
  if (rows == 1) return sweep<1>(tiles);
  if (rows == 2) return sweep<2>(tiles);
  if (rows == 3) return sweep<3>(tiles);
  // Tiles of nearly equal height: 8 rows are 4 + 4, since a tile of 2 has too few sums to hide the
  // latency.
  const int64_t count = (rows + kMaxTileRows - 1) / kMaxTileRows;
  const int64_t height = (rows + count - 1) / count;
  const int64_t short_tiles = count * height - rows;
  if (height == 4) return sweep<4>(tiles, count - short_tiles, short_tiles);
  if (height == 5) return sweep<5>(tiles, count - short_tiles, short_tiles);
  sweep<kMaxTileRows>(tiles, count - short_tiles, short_tiles);
}

/// A row and a panel at a time, which keeps the code small.
template <class Tiles>
void multiply_untiled(const Tiles& tiles) {
  for (int64_t panel = 0; panel < tiles.product.b.count; ++panel)
    multiply_column<1, 1>(tiles, 0, tiles.product.rows, panel, 1);
}

HWY_INLINE Vec load_weights(const float* from) { return load(from); }

HWY_INLINE Vec load_weights(const hwy::float16_t* from) {
  return hn::PromoteTo(Floats(), hn::LoadU(hn::Rebind<hwy::float16_t, Floats>(), from));
}

/// For weights that are floats, of either width.
template <class Weight>
struct FloatTiles {
  static constexpr int kUsableRegisters = kRegisters;

  template <int kRows, int kPanels>
  HWY_INLINE void multiply(int64_t row, int64_t panel) const {
    constexpr int kVectors = kPanels * kPanelVectors;
    const Rows<const float> a = product.a.from(row);
    const Rows<const float> start = product.start.from(row, panel * kPanelWidth);
    const Rows<float> out = product.out.from(row, panel * kPanelWidth);
    const Panels b = product.b;

    Vec sums[kRows][kVectors];
#pragma GCC unroll 32
    for (int i = 0; i < kRows * kVectors; ++i) {
      const auto [r, v] = SumIndex<kRows, kVectors>(i);
      sums[r][v] = start.data != nullptr ? load(start[r] + v * kLanes) : splat(0);
    }

    const Weight* weights = static_cast<const Weight*>(b.data) + panel * b.panel_stride;
#pragma GCC unroll 4
    for (int64_t k = 0; k < b.depth; ++k, weights += b.depth_stride) {
      if constexpr (kRows >= 3) {
#pragma GCC unroll 4
        for (int p = 0; p < kPanels; ++p)
          hwy::Prefetch(weights + p * b.panel_stride + kPrefetchSteps * b.depth_stride);
      }
#pragma GCC unroll 32
      for (int i = 0; i < kRows * kVectors; ++i) {
        const auto [r, v] = SumIndex<kRows, kVectors>(i);
        const Vec weight = load_weights(weights + (v / kPanelVectors) * b.panel_stride +
                                        (v % kPanelVectors) * kLanes);
        sums[r][v] = hn::MulAdd(splat(a[r][k]), weight, sums[r][v]);
      }
    }

#pragma GCC unroll 32
    for (int i = 0; i < kRows * kVectors; ++i)
      store(sums[i / kVectors][i % kVectors], out[i / kVectors] + (i % kVectors) * kLanes);
  }

  Product product;
};

}  // namespace nestrnn::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
