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
#pragma GCC unroll 2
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

// A tile of `rows` by `panels`, each at most its template argument.
template <int kRows, int kPanels>
HWY_NOINLINE void multiply_up_to(const Product& product, int64_t row, int64_t rows, int64_t panel,
                                 int64_t panels) {
  if constexpr (kPanels > 1) {
    if (panels < kPanels) {
      return multiply_up_to<kRows, kPanels - 1>(product, row, rows, panel, panels);
    }
  }
  if constexpr (kRows > 3) {
    if (rows < kRows) return multiply_up_to<kRows - 1, kPanels>(product, row, rows, panel, panels);
  }
  multiply_tile<kRows, kPanels>(product, row, panel);
}

// Each group of panels is read once from afar, and then serves every tile of rows from the cache.
template <int kRows>
void sweep(const Product& product) {
  constexpr int kPanels = panels_for(kRows);
  const int64_t groups = (product.b.count + kPanels - 1) / kPanels;
  // Tiles of nearly equal height: 8 rows are 4 + 4, since a tile of 2 would starve.
  const int64_t tiles = (product.rows + kRows - 1) / kRows;
  const int64_t height = kRows < kTallest ? kRows : product.rows / tiles;
  const int64_t taller_tiles = product.rows - height * tiles;
  for (int64_t i = 0; i < groups; ++i) {
    const int64_t panel = (product.backwards ? groups - 1 - i : i) * kPanels;
    for (int64_t tile = 0, row = 0; tile < tiles; ++tile) {
      const int64_t rows = height + (tile < taller_tiles ? 1 : 0);
      multiply_up_to<kRows, kPanels>(product, row, rows, panel, product.b.count - panel);
      row += rows;
    }
  }
}

void multiply(const Product& product) {
  switch (product.rows) {
    case 0: return;
    case 1: return sweep<1>(product);
    case 2: return sweep<2>(product);
    case 3: return sweep<3>(product);
    default: return sweep<kTallest>(product);
  }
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
