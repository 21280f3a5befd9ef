#include "core/src/cpu/gemm.h"

#include <algorithm>

#include "nestrnn/core/device.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/src/cpu/gemm.cc"
#include <hwy/foreach_target.h>
#include <hwy/cache_control.h>
#include "core/src/cpu/vectors-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace nestrnn::internal::HWY_NAMESPACE {
namespace {

constexpr int kPanelVectors = 2;
constexpr int64_t kPanelWidth = kPanelVectors * kLanes;
constexpr int kTallest = 6;
// A tall tile reads too few streams for the processor to fetch them from memory in time.
constexpr int64_t kPrefetchSteps = 64;
constexpr bool kHas32Registers = HWY_ARCH_ARM_A64 || (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3);

// The panels in a tile of so many rows: enough independent sums to hide the latency of a
// multiply-add, and few enough to stay in registers.
constexpr int panels_for(int rows) {
  if (kHas32Registers) return rows <= 2 ? 4 : 2;
  return rows == 1 ? 4 : std::max(1, kTallest / rows);
}

template <int kRows, int kPanels>
HWY_INLINE void multiply_tile(const Product& product, int64_t row, int64_t panel) {
  constexpr int kVectors = kPanels * kPanelVectors;
  const Rows<const float> a = product.a.from(row);
  const Rows<const float> start = product.start.from(row, panel * kPanelWidth);
  const Rows<float> out = product.out.from(row, panel * kPanelWidth);
  const Panels b = product.b;

  Vec sums[kRows][kVectors];
#pragma GCC unroll 32
  for (int i = 0; i < kRows * kVectors; ++i) {
    const int r = i / kVectors;
    const int v = i % kVectors;
    sums[r][v] = start.data != nullptr ? load(start[r] + v * kLanes) : splat(0);
  }

  const float* weights = b.data + panel * b.panel_stride;
#pragma GCC unroll 4
  for (int64_t k = 0; k < b.depth; ++k, weights += b.depth_stride) {
    if constexpr (kRows >= 3) {
#pragma GCC unroll 4
      for (int p = 0; p < kPanels; ++p) {
        hwy::Prefetch(weights + p * b.panel_stride + kPrefetchSteps * b.depth_stride);
      }
    }
    // The unrolled order keeps the shorter side of the tile in registers, and streams the other.
#pragma GCC unroll 32
    for (int i = 0; i < kRows * kVectors; ++i) {
      const int r = kRows > kVectors ? i / kVectors : i % kRows;
      const int v = kRows > kVectors ? i % kVectors : i / kRows;
      const Vec weight =
          load(weights + (v / kPanelVectors) * b.panel_stride + (v % kPanelVectors) * kLanes);
      sums[r][v] = hn::MulAdd(splat(a[r][k]), weight, sums[r][v]);
    }
  }

#pragma GCC unroll 32
  for (int i = 0; i < kRows * kVectors; ++i) {
    store(sums[i / kVectors][i % kVectors], out[i / kVectors] + (i % kVectors) * kLanes);
  }
}

// `tiles` tiles below each other, `panels` wide, which is at most kPanels.
template <int kRows, int kPanels>
HWY_NOINLINE void multiply_column(const Product& product, int64_t row, int64_t tiles, int64_t panel,
                                  int64_t panels) {
  if constexpr (kPanels > 1) {
    if (panels < kPanels)
      return multiply_column<kRows, kPanels - 1>(product, row, tiles, panel, panels);
  }
  const Product local = product;  // which no store can change, so that it stays in registers
  for (int64_t tile = 0; tile < tiles; ++tile)
    multiply_tile<kRows, kPanels>(local, row + tile * kRows, panel);
}

// Each group of panels is read once from afar, and then serves every tile of rows from the cache:
// first `tall` tiles of kRows, and then `short_tiles` of one row fewer.
template <int kRows>
void sweep(const Product& product, int64_t tall = 1, int64_t short_tiles = 0) {
  constexpr int kPanels = panels_for(kRows);
  const int64_t groups = (product.b.count + kPanels - 1) / kPanels;
  for (int64_t i = 0; i < groups; ++i) {
    const int64_t panel = (product.backwards ? groups - 1 - i : i) * kPanels;
    const int64_t left = product.b.count - panel;
    multiply_column<kRows, kPanels>(product, 0, tall, panel, left);
    if constexpr (kRows > 3) {
      if (short_tiles > 0)
        multiply_column<kRows - 1, kPanels>(product, tall * kRows, short_tiles, panel, left);
    }
  }
}

void multiply(const Product& product) {
  const int64_t rows = product.rows;
  if (rows == 0) return;
  if (rows == 1) return sweep<1>(product);
  if (rows == 2) return sweep<2>(product);
  if (rows == 3) return sweep<3>(product);
  // Tiles of nearly equal height: 8 rows are 4 + 4, since a tile of 2 would starve.
  const int64_t tiles = (rows + kTallest - 1) / kTallest;
  const int64_t height = (rows + tiles - 1) / tiles;
  const int64_t short_tiles = tiles * height - rows;
  if (height == 4) return sweep<4>(product, tiles - short_tiles, short_tiles);
  if (height == 5) return sweep<5>(product, tiles - short_tiles, short_tiles);
  sweep<kTallest>(product, tiles - short_tiles, short_tiles);
}

GemmKernel kernel() { return {kLanes, kPanelWidth, multiply}; }

int64_t target() { return HWY_TARGET; }

}  // namespace
}  // namespace nestrnn::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nestrnn::internal {

HWY_EXPORT(kernel);
HWY_EXPORT(target);

GemmKernel gemm_kernel() { return HWY_DYNAMIC_DISPATCH(kernel)(); }

}  // namespace nestrnn::internal

std::string nestrnn::instruction_set() {
  using namespace internal;
  const std::string name = hwy::TargetName(HWY_DYNAMIC_DISPATCH(target)());
  return name == "AVX3" ? "AVX-512" : name;
}
#endif
