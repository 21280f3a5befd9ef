// The product with int8 weights. Each row of `a` is rounded to int16 with a scale of its own, and
// the sums are exact integers, so a row's bits depend neither on its tile nor on the other rows.
#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>

#include "core/internal/packed.h"
#include "core/src/cpu/gemm.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/src/cpu/gemm_int8.cc"
#include <hwy/foreach_target.h>
#include "core/src/cpu/int8_sums-inl.h"
#include "core/src/cpu/tiles-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace nestrnn::internal::HWY_NAMESPACE {
namespace {

[[maybe_unused]] constexpr int kDepthsUnrolled = kRegisters == 32 ? 1 : 2;

constexpr int64_t kSlack = 32;  // a quantised row has room for a multiple of this

struct QuantizedRow {
  float scale;  // NaN if a value was not finite
  int32_t sum;
};

template <class Sums>
struct ByteTiles {
  [[maybe_unused]] static constexpr int kUsableRegisters = HWY_ARCH_X86 ? kRegisters : 16;

  template <int kRows, int kPanels>
  HWY_INLINE void multiply(int64_t row, int64_t panel) const {
    const Rows<const int16_t> a = rounded.from(row);
    const Panels b = product.b;
    Sums sums[kRows][kPanels];

    const int64_t panel_words = b.panel_stride / 2;
    const int16_t* first = static_cast<const int16_t*>(b.data) + panel * panel_words;
    const int16_t* weights = first;
    // If unrolled, this loop would spill the 24 sums of a tile with dot products.
#pragma GCC unroll kDepthsUnrolled
    for (int64_t k = 0; k < b.depth; k += Sums::kDepth, weights += Sums::kDepth * kLanes) {
#pragma GCC unroll 16
      for (int i = 0; i < kRows * kPanels; ++i) {
        const auto [r, p] = SumIndex<kRows, kPanels>(i);
        sums[r][p].add(a[r] + k, weights + p * panel_words);
      }
    }

#pragma GCC unroll 16
    for (int i = 0; i < kRows * kPanels; ++i) {
      const auto [r, p] = SumIndex<kRows, kPanels>(i);
      const auto* offsets =
          reinterpret_cast<const int32_t*>(first + p * panel_words + round_up(b.depth, 2) * kLanes);
      const int64_t column = (panel + p) * kPanelWidth;
      finish(sums[r][p].low(hn::Set(Words(), rows[row + r].sum)), offsets, row + r, column);
      finish(sums[r][p].high(), offsets + kLanes, row + r, column + kLanes);
    }
  }

  HWY_INLINE void finish(WordVec of_bytes, const int32_t* offsets, int64_t row,
                         int64_t column) const {
    const WordVec sums =
        hn::Add(of_bytes, hn::Mul(hn::LoadU(Words(), offsets), hn::Set(Words(), rows[row].sum)));
    const Vec scale = hn::Mul(load(product.b.scales + column), splat(rows[row].scale));
    const Vec start = product.start.data != nullptr ? load(product.start[row] + column) : splat(0);
    store(hn::MulAdd(hn::ConvertTo(Floats(), sums), scale, start), product.out[row] + column);
  }

  Product product;
  Rows<const int16_t> rounded;
  const QuantizedRow* rows;
};

// The nearest integer, for magnitudes below 2^22. NearestInt would also test for overflow.
HWY_INLINE WordVec round_small(Vec x) {
  const Vec rounder = splat(0x1.8p23F);
  return hn::Sub(hn::BitCast(Words(), hn::Add(x, rounder)), hn::BitCast(Words(), rounder));
}

bool are_integers(const float* a, int64_t depth) {
  for (int64_t k = 0; k < depth; k += kLanes) {
    const Vec values = k + kLanes <= depth ? load(a + k) : load_partial(a + k, depth - k);
    if (!hn::AllTrue(Floats(), hn::Eq(hn::Round(values), values))) return false;
  }
  return true;
}

// Quantises a row to integers from -levels to levels. It writes whole vectors, with zeros past the
// end.
QuantizedRow quantize_row(const float* a, int64_t depth, float levels, int16_t* to) {
  const int64_t whole = depth - depth % kLanes;
  const Vec tail = whole < depth ? load_partial(a + whole, depth - whole) : splat(0);
  // As integers, magnitudes keep their order, and infinity and NaN come above all others.
  WordVec largest = hn::BitCast(Words(), hn::Abs(tail));
  for (int64_t k = 0; k < whole; k += kLanes)
    largest = hn::Max(largest, hn::BitCast(Words(), hn::Abs(load(a + k))));
  const auto top = std::bit_cast<float>(hn::GetLane(hn::MaxOfLanes(Words(), largest)));
  if (!std::isfinite(top)) {
    std::fill_n(to, round_up(depth, kSlack), 0);
    return {std::numeric_limits<float>::quiet_NaN(), 0};
  }
  // Quantised values stay as they are, so that their sums are exact.
  if (top >= 1 && top <= 255 && are_integers(a, depth)) levels = top;
  const Vec factor = splat(top > 1e-30F ? levels / top : 0);
  const hn::Rebind<int16_t, Floats> shorts;
  WordVec sum = hn::Zero(Words());
  for (int64_t k = 0; k < depth; k += kLanes) {
    const WordVec nearest = round_small(hn::Mul(k < whole ? load(a + k) : tail, factor));
    hn::StoreU(hn::DemoteTo(shorts, nearest), shorts, to + k);
    sum = hn::Add(sum, nearest);
  }
  if (depth % 2 != 0) to[depth] = 0;  // for the last pair, where a vector has one lane
  return {top / levels, hn::GetLane(hn::SumOfLanes(Words(), sum))};
}

template <class Sums>
void multiply(const Product& product) {
  alignas(64) std::array<int16_t, kMaxInt8Depth + kSlack> rounded;
  std::array<QuantizedRow, kRowBlock> rows;
  const int64_t stride = product.b.depth / kSlack * kSlack + kSlack;
  const int64_t max_rows = std::min(kRowBlock, std::ssize(rounded) / stride);
  // The most levels that can't overflow a sum, and that two signed bytes can hold.
  const auto levels =
      static_cast<float>(std::min<int64_t>(127 * 256 + 127, INT32_MAX / (127 * product.b.depth)));
  // Blocks of nearly equal size, so that the last is not tiny.
  const int64_t blocks = std::max<int64_t>(1, ceil_div(product.rows, max_rows));
  const int64_t block = ceil_div(product.rows, blocks);
  for (int64_t row = 0; row < product.rows; row += block) {
    Product part = product;
    part.rows = std::min(block, product.rows - row);
    part.start = product.start.from(row);
    part.out = product.out.from(row);
    for (int64_t r = 0; r < part.rows; ++r) {
      rows[r] = quantize_row(product.a[row + r], product.b.depth, levels, &rounded[r * stride]);
      Sums::arrange(&rounded[r * stride], product.b.depth);
    }
    const ByteTiles<Sums> tiles{part, {rounded.data(), stride}, rows.data()};
    if constexpr (HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128) {
      multiply_untiled(tiles);
    } else {
      multiply_all(tiles);
    }
  }
}

GemmKernel kernel() {
  if (has_dot_products()) return {kLanes, kPanelWidth, multiply<DotProductSums>, Precision::int8};
  return {kLanes, kPanelWidth, multiply<ShortSums<>>, Precision::int8};
}

}  // namespace
}  // namespace nestrnn::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nestrnn::internal {

HWY_EXPORT(kernel);

GemmKernel int8_kernel() { return HWY_DYNAMIC_DISPATCH(kernel)(); }

}  // namespace nestrnn::internal
#endif
