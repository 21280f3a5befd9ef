// Stores for results that are not whole vectors in memory. Highway includes this once for each
// instruction set.
#if defined(NESTRNN_TILE_STORES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef NESTRNN_TILE_STORES_INL_H
#undef NESTRNN_TILE_STORES_INL_H
#else
#define NESTRNN_TILE_STORES_INL_H
#endif

#include <cstring>
#include <span>

#include "core/src/cpu/tile_kernels.h"
#include "core/src/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nestrnn::internal::HWY_NAMESPACE {

inline constexpr bool kHasMaskedStores = HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3;

// Writes nothing past `count` floats, which fit in a vector.
HWY_INLINE void copy_partial(const float* from, int64_t count, float* to) {
  if constexpr (kHasMaskedStores) {
    // A load that is wider than the store before it would have to wait for the cache.
    if (const hn::CappedTag<float, 8> half; count <= 8) {
      const auto mask = hn::FirstN(half, count);
      return hn::BlendedStore(hn::MaskedLoad(mask, half, from), mask, half, to);
    }
    const auto mask = hn::FirstN(Floats(), count);
    hn::BlendedStore(hn::MaskedLoad(mask, Floats(), from), mask, Floats(), to);
  } else {
    for (int64_t i = 0; i < kLanes; ++i) {
      if (i < count) to[i] = from[i];
    }
  }
}

inline void copy_rows(int64_t rows, int64_t count, Rows<const float> from, Rows<float> to) {
  for (int64_t row = 0; row < rows; ++row) {
    int64_t i = 0;
    for (; i + kLanes <= count; i += kLanes) store(load(from[row] + i), to[row] + i);
    if (i < count) copy_partial(from[row] + i, count - i, to[row] + i);
  }
}

// A tile's results, as [outputs, positions, kLanes].
struct Spilled {
  const float* sums;
  int64_t sums_stride;  // between outputs
  int64_t outputs;
  int64_t output_stride;
  std::span<const Position> positions;
  int64_t last_count;  // of the results in each vector of the last output
};

// Each vector has one piece.
template <int kPiece>
HWY_INLINE void store_single_pieces(const Spilled tile, float* out) {
  const float* first = tile.sums;
  for (const Position& position : tile.positions) {
    const float* from = first;
    float* to = out + position.out;
    for (int64_t o = 0; o < tile.outputs; ++o, from += tile.sums_stride, to += tile.output_stride)
      std::memcpy(to, from, kPiece * sizeof(float));
    first += kLanes;
  }
}

// With kPiece 0, a vector's results are adjacent.
template <int kPiece>
HWY_INLINE void store_pieces(const Spilled tile, const VectorStore how, float* out) {
  for (int64_t o = 0; o < tile.outputs; ++o, out += tile.output_stride) {
    const float* from = tile.sums + o * tile.sums_stride;
    const int64_t count = o + 1 == tile.outputs ? tile.last_count : how.count;
    for (const Position& position : tile.positions) {
      float* to = out + position.out;
      if constexpr (kPiece == 0) {
        copy_partial(from, count, to);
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

#if HWY_TARGET != HWY_SCALAR
// Four positions that are adjacent in `out`, whose vectors go along the outputs. Each block of 128
// bits is transposed, which leaves four positions of one output in it.
HWY_INLINE void store_transposed(const float* from, int64_t count, int64_t stride, float* to) {
  const Floats d;
  const Vec low_even = hn::InterleaveLower(d, load(from), load(from + 2 * kLanes));
  const Vec low_odd = hn::InterleaveLower(d, load(from + kLanes), load(from + 3 * kLanes));
  const Vec high_even = hn::InterleaveUpper(d, load(from), load(from + 2 * kLanes));
  const Vec high_odd = hn::InterleaveUpper(d, load(from + kLanes), load(from + 3 * kLanes));
  HWY_ALIGN float blocks[4][kLanes];
  store(hn::InterleaveLower(d, low_even, low_odd), blocks[0]);
  store(hn::InterleaveUpper(d, low_even, low_odd), blocks[1]);
  store(hn::InterleaveLower(d, high_even, high_odd), blocks[2]);
  store(hn::InterleaveUpper(d, high_even, high_odd), blocks[3]);
#pragma GCC unroll 16
  for (int64_t i = 0; i < kLanes; ++i, to += stride) {
    if (i < count) std::memcpy(to, &blocks[i % 4][i / 4 * 4], 4 * sizeof(float));
  }
}

// Stores the tile's first positions for as long as they come in fours, and returns how many.
HWY_INLINE int64_t store_fours(const Spilled tile, const VectorStore how, float* out) {
  int64_t p = 0;
  for (; p + 4 <= std::ssize(tile.positions); p += 4) {
    const Position* four = &tile.positions[p];
    const int64_t first = four[0].out;
    if (four[1].out != first + 1 || four[2].out != first + 2 || four[3].out != first + 3) break;
    for (int64_t o = 0; o < tile.outputs; ++o) {
      store_transposed(tile.sums + o * tile.sums_stride + p * kLanes,
                       o + 1 == tile.outputs ? tile.last_count : how.count, how.stride,
                       out + o * tile.output_stride + first);
    }
  }
  return p;
}
#endif

HWY_NOINLINE inline void store_spilled(const Spilled& whole, const VectorStore& how, float* out) {
  Spilled tile = whole;
  if (tile.last_count == how.count && how.count == how.piece) {
    if (how.piece == 1) return store_single_pieces<1>(tile, out);
    if (how.piece == 2) return store_single_pieces<2>(tile, out);
    return how.piece == 4 ? store_single_pieces<4>(tile, out) : store_single_pieces<8>(tile, out);
  }
  if (kHasMaskedStores && how.is_contiguous()) return store_pieces<0>(tile, how, out);
#if HWY_TARGET != HWY_SCALAR
  if (how.has_adjacent_positions) {
    const int64_t done = store_fours(tile, how, out);
    tile.sums += done * kLanes;
    tile.positions = tile.positions.subspan(done);
    if (tile.positions.empty()) return;
  }
#endif
  if (how.piece == 1) return store_pieces<1>(tile, how, out);
  if (how.piece == 2) return store_pieces<2>(tile, how, out);
  how.piece == 4 ? store_pieces<4>(tile, how, out) : store_pieces<8>(tile, how, out);
}

}  // namespace nestrnn::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
