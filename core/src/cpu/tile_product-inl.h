// The kernel of tile_kernels.h, for a tile of any shape. Highway includes this once for each
// instruction set.
#if defined(NESTRNN_TILE_PRODUCT_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef NESTRNN_TILE_PRODUCT_INL_H
#undef NESTRNN_TILE_PRODUCT_INL_H
#else
#define NESTRNN_TILE_PRODUCT_INL_H
#endif

#include <algorithm>

#include "core/src/cpu/tile_stores-inl.h"
#include "core/src/cpu/tiles-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nestrnn::internal::HWY_NAMESPACE {

// Along the outputs, kOutputs counts vectors, and x is broadcast. Otherwise the weights are.
template <class D, bool kAlongOutputs, bool kDepthwise, int kOutputs, int kPositions>
struct Tile {
  using V = hn::Vec<D>;
  using Sums = V[kOutputs][kPositions];
  static constexpr auto kWidth = static_cast<int64_t>(hn::MaxLanes(D()));
  static constexpr int64_t kUnit = kAlongOutputs ? kWidth : 1;
  static constexpr int kSums = kOutputs * kPositions;

  static HWY_INLINE V of_output(const float* first, int output, int64_t panel_stride) {
    if constexpr (!kAlongOutputs) return hn::Set(D(), first[output]);
    return hn::LoadU(
        D(), first + (output / kPanelVectors) * panel_stride + (output % kPanelVectors) * kWidth);
  }

  static HWY_INLINE V input_of(const float* first, int output, int64_t stride) {
    if constexpr (kDepthwise)
      return hn::LoadU(D(), first + output * (kAlongOutputs ? kWidth : stride));
    return kAlongOutputs ? hn::Set(D(), *first) : hn::LoadU(D(), first);
  }

  static HWY_INLINE void add_terms(const TileProduct& product, const float* weights,
                                   const float* const (&x)[kPositions], Sums& sums) {
    const auto& [outer, middle, inner] = product.depth;
    int64_t at = 0;
    for (int64_t i = outer.count; i > 0; --i, at += outer.x_step, weights += outer.weight_step) {
      int64_t j = middle.count;
      do {
        int64_t k = inner.count;
        do {
          if constexpr (kAlongOutputs && !kDepthwise && kPositions >= 3) {
#pragma GCC unroll 4
            for (int panel = 0; panel < kOutputs / kPanelVectors; ++panel)
              hwy::Prefetch(weights + panel * product.panel_stride + kPrefetchSteps * kPanelWidth);
          }
#pragma GCC unroll 32
          for (int n = 0; n < kSums; ++n) {
            const auto [o, p] = SumIndex<kOutputs, kPositions>(n);
            const V input = input_of(x[p] + at, o, product.x_output_stride);
            sums[o][p] = hn::MulAdd(input, of_output(weights, o, product.panel_stride), sums[o][p]);
          }
          at += inner.x_step;
          weights += inner.weight_step;
        } while (--k > 0);
        at += middle.x_step;
        weights += middle.weight_step;
      } while (--j > 0);
    }
  }

  // `left` counts the group's outputs from the tile's first on.
  static HWY_INLINE void store_sums(const TileProduct& product, const Sums& sums,
                                    const Position* positions, int64_t left, float* out) {
    const int64_t stride = product.output_stride * kUnit;
    const int64_t last_count =
        kAlongOutputs ? std::min(kWidth, left - (kOutputs - 1) * kWidth) : product.store.count;
    if (last_count == kWidth && product.store.is_contiguous()) {
#pragma GCC unroll 8
      for (int p = 0; p < kPositions; ++p) {
        float* to = out + positions[p].out;
#pragma GCC unroll 16
        for (int o = 0; o < kOutputs; ++o, to += stride) hn::StoreU(sums[o][p], D(), to);
      }
      return;
    }
    HWY_ALIGN float spilled[kSums * kLanes];
#pragma GCC unroll 32
    for (int n = 0; n < kSums; ++n)
      hn::Store(sums[n / kPositions][n % kPositions], D(), spilled + n * kLanes);
    store_spilled(
        {spilled, kPositions * kLanes, kOutputs, stride, {positions, kPositions}, last_count},
        product.store, out);
  }

  static HWY_INLINE void start_sums(const TileProduct& product, int64_t bias_index,
                                    const Position* positions, const float* out, Sums& sums) {
    if (kAlongOutputs || kDepthwise || product.bias != nullptr) {
#pragma GCC unroll 32
      for (int n = 0; n < kSums; ++n) {
        sums[n / kPositions][n % kPositions] =
            of_output(product.bias + bias_index, n / kPositions, kPanelWidth);
      }
      return;
    }
#pragma GCC unroll 8
    for (int p = 0; p < kPositions; ++p) {
      const float* from = out + positions[p].out;
#pragma GCC unroll 16
      for (int o = 0; o < kOutputs; ++o, from += product.output_stride)
        sums[o][p] = hn::LoadU(D(), from);
    }
  }

  static void run(const TileProduct& product, const TileRange& range, const float* x, float* out) {
    const GroupStrides& group = product.group;
    for (int64_t g = range.groups.begin; g < range.groups.end; ++g) {
      for (int64_t o = range.outputs.begin; o < range.outputs.end; o += kOutputs * kUnit) {
        const auto column = static_cast<uint64_t>(g * group.columns + o);
        const float* weights = product.weights + g * group.weights +
                               column / kPanelWidth * product.panel_stride + column % kPanelWidth;
        const float* sources = x + (kDepthwise ? o * product.x_output_stride : g * group.x);
        float* results = out + g * group.out + o * product.output_stride;
        for (int64_t first = range.positions.begin; first < range.positions.end;
             first += kPositions) {
          const Position* positions = product.positions + first;
          const float* inputs[kPositions];
#pragma GCC unroll 8
          for (int p = 0; p < kPositions; ++p) inputs[p] = sources + positions[p].x;
          Sums sums;
          start_sums(product, g * group.bias + o, positions, results, sums);
          add_terms(product, weights, inputs, sums);
          store_sums(product, sums, positions, product.outputs - o, results);
        }
      }
    }
  }
};

}  // namespace nestrnn::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
