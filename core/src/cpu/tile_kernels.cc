#include "core/src/cpu/tile_kernels.h"

#include <algorithm>
#include <cstring>

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/src/cpu/tile_kernels.cc"
#include <hwy/foreach_target.h>
#include "core/src/cpu/tiles-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace nestrnn::internal::HWY_NAMESPACE {
namespace {

constexpr bool kHasMaskedStores = HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3;

// Writes nothing past `count` floats, which fit in a vector.
HWY_INLINE void copy_some(const float* from, int64_t count, float* to) {
  if constexpr (kHasMaskedStores) {
    const auto mask = hn::FirstN(Floats(), count);
    hn::BlendedStore(hn::MaskedLoad(mask, Floats(), from), mask, Floats(), to);
  } else {
    for (int64_t i = 0; i < kLanes; ++i) {
      if (i < count) to[i] = from[i];
    }
  }
}

void copy_rows(int64_t rows, int64_t count, Rows<const float> from, Rows<float> to) {
  for (int64_t row = 0; row < rows; ++row) {
    int64_t i = 0;
    for (; i + kLanes <= count; i += kLanes) store(load(from[row] + i), to[row] + i);
    if (i < count) copy_some(from[row] + i, count - i, to[row] + i);
  }
}

// A tile's results, as [outputs, positions, kLanes].
struct Spilled {
  const float* sums;
  int64_t outputs;
  int64_t output_stride;
  std::span<const Position> positions;
  int64_t last_count;  // of the results in each vector of the last output
};

// With kPiece 0, a vector's results are adjacent.
template <int kPiece>
HWY_INLINE void store_pieces(const Spilled tile, const VectorStore how, float* out) {
  const float* from = tile.sums;
  for (int64_t left = tile.outputs; left > 0; --left, out += tile.output_stride) {
    const int64_t count = left == 1 ? tile.last_count : how.count;
    for (const Position& position : tile.positions) {
      float* to = out + position.out;
      if constexpr (kPiece == 0) {
        copy_some(from, count, to);
      } else if (count == kLanes) {
#pragma GCC unroll 16
        for (int64_t i = 0; i < kLanes / kPiece; ++i, to += how.stride)
          std::memcpy(to, from + i * kPiece, kPiece * sizeof(float));
      } else {
        for (int64_t i = 0; i < count; i += kPiece, to += how.stride)
          std::memcpy(to, from + i, kPiece * sizeof(float));
      }
      from += kLanes;
    }
  }
}

HWY_NOINLINE void store_spilled(const Spilled& tile, const VectorStore& how, float* out) {
  if (kHasMaskedStores && how.is_contiguous()) return store_pieces<0>(tile, how, out);
  if (how.piece == 1) return store_pieces<1>(tile, how, out);
  if (how.piece == 2) return store_pieces<2>(tile, how, out);
  how.piece == 4 ? store_pieces<4>(tile, how, out) : store_pieces<8>(tile, how, out);
}

// Along the outputs, kOutputs counts vectors, and x is broadcast. Otherwise the weights are.
template <class D, bool kAlongOutputs, int kOutputs, int kPositions>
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

  static HWY_INLINE void add_terms(const TileProduct& product, const float* weights,
                                   const float* const (&x)[kPositions], Sums& sums) {
    const auto& [outer, middle, inner] = product.depth;
    int64_t at = 0;
    for (int64_t i = outer.count; i > 0; --i, at += outer.x_step, weights += outer.weight_step) {
      int64_t j = middle.count;
      do {
        int64_t k = inner.count;
        do {
          if constexpr (kAlongOutputs && kPositions >= 3) {
#pragma GCC unroll 4
            for (int panel = 0; panel < kOutputs / kPanelVectors; ++panel)
              hwy::Prefetch(weights + panel * product.panel_stride + kPrefetchSteps * kPanelWidth);
          }
#pragma GCC unroll 32
          for (int n = 0; n < kSums; ++n) {
            const auto [o, p] = Place<kOutputs, kPositions>(n);
            const V input = kAlongOutputs ? hn::Set(D(), x[p][at]) : hn::LoadU(D(), x[p] + at);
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
    store_spilled({spilled, kOutputs, stride, {positions, kPositions}, last_count}, product.store,
                  out);
  }

  static HWY_INLINE void start_sums(const TileProduct& product, int64_t bias_index,
                                    const Position* positions, const float* out, Sums& sums) {
    if (kAlongOutputs || product.bias != nullptr) {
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
        float* results = out + g * group.out + o * product.output_stride;
        for (int64_t first = range.positions.begin; first < range.positions.end;
             first += kPositions) {
          const Position* positions = product.positions + first;
          const float* inputs[kPositions];
#pragma GCC unroll 8
          for (int p = 0; p < kPositions; ++p) inputs[p] = x + g * group.x + positions[p].x;
          Sums sums;
          start_sums(product, g * group.bias + o, positions, results, sums);
          add_terms(product, weights, inputs, sums);
          store_sums(product, sums, positions, product.outputs - o, results);
        }
      }
    }
  }
};

using FewFloats = hn::CappedTag<float, 8>;

template <int kOutputs, int kVectors, class D = Floats>
constexpr TileKernel kByPositions{kOutputs, kVectors, Tile<D, false, kOutputs, kVectors>::run};

template <int kVectors, int kPositions>
constexpr TileKernel kByOutputs{kVectors * kLanes, kPositions,
                                Tile<Floats, true, kVectors, kPositions>::run};

// A tile of 3 outputs comes after one of 4 that is as wide, so it only ever takes the last three.
#if HWY_ARCH_ARM_A64 || (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3)
template <class D>
constexpr std::array kAlongPositions{
    kByPositions<8, 3, D>, kByPositions<8, 2, D>, kByPositions<16, 1, D>, kByPositions<4, 4, D>,
    kByPositions<3, 4, D>, kByPositions<8, 1, D>, kByPositions<4, 2, D>,  kByPositions<2, 4, D>,
    kByPositions<1, 8, D>, kByPositions<4, 1, D>, kByPositions<1, 4, D>,  kByPositions<3, 1, D>,
    kByPositions<2, 1, D>, kByPositions<1, 2, D>, kByPositions<1, 1, D>};
constexpr std::array kAlongOutputs{kByOutputs<4, 6>, kByOutputs<4, 5>, kByOutputs<4, 4>,
                                   kByOutputs<2, 8>, kByOutputs<4, 3>, kByOutputs<8, 2>,
                                   kByOutputs<2, 4>, kByOutputs<4, 2>, kByOutputs<1, 8>,
                                   kByOutputs<8, 1>, kByOutputs<1, 4>, kByOutputs<2, 2>,
                                   kByOutputs<4, 1>, kByOutputs<1, 2>, kByOutputs<2, 1>,
                                   kByOutputs<1, 1>};
#elif HWY_ARCH_X86 && HWY_TARGET == HWY_AVX2
template <class D>
constexpr std::array kAlongPositions{
    kByPositions<4, 3, D>, kByPositions<4, 2, D>, kByPositions<8, 1, D>, kByPositions<2, 4, D>,
    kByPositions<1, 8, D>, kByPositions<4, 1, D>, kByPositions<1, 4, D>, kByPositions<2, 1, D>,
    kByPositions<1, 2, D>, kByPositions<1, 1, D>};
constexpr std::array kAlongOutputs{kByOutputs<2, 6>, kByOutputs<2, 5>, kByOutputs<2, 4>,
                                   kByOutputs<4, 3>, kByOutputs<4, 2>, kByOutputs<8, 1>,
                                   kByOutputs<1, 8>, kByOutputs<1, 4>, kByOutputs<2, 2>,
                                   kByOutputs<4, 1>, kByOutputs<2, 1>, kByOutputs<1, 1>};
#else
template <class D>
constexpr std::array kAlongPositions{kByPositions<4, 2, D>, kByPositions<4, 1, D>,
                                     kByPositions<1, 4, D>, kByPositions<1, 1, D>};
constexpr std::array kAlongOutputs{kByOutputs<2, 4>, kByOutputs<4, 1>, kByOutputs<1, 1>};
#endif

constexpr TileKernels kKernels{{kLanes, false, kAlongPositions<Floats>},
                               {std::min<int64_t>(kLanes, 8), false, kAlongPositions<FewFloats>},
                               {kLanes, true, kAlongOutputs},
                               copy_rows};

const TileKernels* kernels() { return &kKernels; }

}  // namespace
}  // namespace nestrnn::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nestrnn::internal {

HWY_EXPORT(kernels);

const TileKernels& tile_kernels() { return *HWY_DYNAMIC_DISPATCH(kernels)(); }

}  // namespace nestrnn::internal
#endif
