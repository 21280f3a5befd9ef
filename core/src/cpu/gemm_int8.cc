// The product with int8 weights. Each row of `a` is rounded to int16 with a scale of its own, and
// the sums are exact integers, so a row's bits depend neither on its tile nor on the other rows.
#include <array>
#include <cstring>
#include <limits>

#include "core/internal/packed.h"
#include "core/src/cpu/gemm.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/src/cpu/gemm_int8.cc"
#include <hwy/foreach_target.h>
#include "core/src/cpu/tiles-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace nestrnn::internal::HWY_NAMESPACE {
namespace {

using Words = hn::Rebind<int32_t, Floats>;
using WordVec = hn::Vec<Words>;

// For each output, the sum over pairs of a[k] w[k] + a[k + 1] w[k + 1]. It may wrap around.
struct PairSums {
  // An implicit one would be compiled for the baseline, whatever the target around it.
  HWY_INLINE PairSums() : first(hn::Zero(Words())), second(first) {}

#if HWY_TARGET == HWY_SCALAR
  template <int kShift>
  HWY_INLINE void add(const int16_t* pair, const int16_t* weights) {
    const int sum = pair[0] * (weights[0] >> kShift) + pair[1] * (weights[1] >> kShift);
    first = hn::Add(first, hn::Set(Words(), sum));
  }
  HWY_INLINE WordVec total() const { return first; }
#else
  template <int kShift>
  HWY_INLINE void add(const int16_t* pair, const int16_t* weights) {
    using Shorts = hn::Repartition<int16_t, Words>;
    int32_t both = 0;
    std::memcpy(&both, pair, sizeof(both));
    auto factors = hn::LoadU(Shorts(), weights);
    if constexpr (kShift > 0) factors = hn::ShiftRight<kShift>(factors);
    first = hn::ReorderWidenMulAccumulate(Words(), hn::BitCast(Shorts(), hn::Set(Words(), both)),
                                          factors, first, second);
  }
  HWY_INLINE WordVec total() const { return hn::RearrangeToOddPlusEven(first, second); }
#endif

  WordVec first;
  WordVec second;  // which NEON needs, and x86 does not
};

struct RoundedRow {
  float scale;  // NaN if a value was not finite
  int32_t sum;
};

// Widening bytes would be the slowest step. So each int16 holds two outputs' weights, as
// 256 high + low + 128, and is multiplied as it is. A shift gives the high sums, and the low ones
// are what is left.
struct ByteTiles {
  [[maybe_unused]] static constexpr int kUsableRegisters = HWY_ARCH_X86 ? kRegisters : 16;

  template <int kRows, int kPanels>
  HWY_INLINE void multiply(int64_t row, int64_t panel) const {
    const Rows<const int16_t> a = rounded.from(row);
    const Panels b = product.b;
    PairSums whole[kRows][kPanels];
    PairSums high[kRows][kPanels];

    const int64_t apart = b.panel_stride / 2;
    const int16_t* weights = static_cast<const int16_t*>(b.data) + panel * apart;
#pragma GCC unroll 2
    for (int64_t k = 0; k < b.depth; k += 2, weights += kPanelWidth) {
#pragma GCC unroll 16
      for (int i = 0; i < kRows * kPanels; ++i) {
        const auto [r, p] = Place<kRows, kPanels>(i);
        whole[r][p].template add<0>(a[r] + k, weights + p * apart);
        high[r][p].template add<8>(a[r] + k, weights + p * apart);
      }
    }

#pragma GCC unroll 16
    for (int i = 0; i < kRows * kPanels; ++i) {
      const auto [r, p] = Place<kRows, kPanels>(i);
      const WordVec highs = high[r][p].total();
      const WordVec excess =
          hn::Add(hn::ShiftLeft<8>(highs), hn::ShiftLeft<7>(hn::Set(Words(), rows[row + r].sum)));
      const auto* offsets = reinterpret_cast<const int32_t*>(weights + p * apart);
      finish(hn::Sub(whole[r][p].total(), excess), offsets, row + r, (panel + p) * kPanelWidth);
      finish(highs, offsets + kLanes, row + r, (panel + p) * kPanelWidth + kLanes);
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
  const RoundedRow* rows;
};

bool are_integers(const float* a, int64_t depth) {
  for (int64_t k = 0; k < depth; k += kLanes) {
    const Vec values = k + kLanes <= depth ? load(a + k) : load_some(a + k, depth - k);
    if (!hn::AllTrue(Floats(), hn::Eq(hn::Round(values), values))) return false;
  }
  return true;
}

// Writes whole vectors, with zeros past the end.
RoundedRow round_row(const float* a, int64_t depth, int16_t* to) {
  const int64_t whole = depth - depth % kLanes;
  const Vec tail = load_some(a + whole, depth - whole);
  Vec largest = hn::Abs(tail);
  Vec poison = hn::Mul(tail, splat(0));
  for (int64_t k = 0; k < whole; k += kLanes) {
    largest = hn::Max(largest, hn::Abs(load(a + k)));
    poison = hn::MulAdd(load(a + k), splat(0), poison);
  }
  const float top = hn::GetLane(hn::MaxOfLanes(Floats(), largest));
  // As many levels as can't overflow a sum.
  auto levels = static_cast<float>(std::min<int64_t>(32767, INT32_MAX / (127 * depth)));
  // Quantised values stay as they are, so that their sums are exact.
  if (top >= 1 && top <= 255 && are_integers(a, depth)) levels = top;
  const float factor = top > 1e-30F ? levels / top : 0;
  const hn::Rebind<int16_t, Floats> shorts;
  WordVec sum = hn::Zero(Words());
  for (int64_t k = 0; k <= whole; k += kLanes) {
    const Vec scaled = hn::Mul(k < whole ? load(a + k) : tail, splat(factor));
    const WordVec nearest = hn::NearestInt(scaled);
    hn::StoreU(hn::DemoteTo(shorts, nearest), shorts, to + k);
    sum = hn::Add(sum, nearest);
  }
  return {top / levels + hn::GetLane(hn::SumOfLanes(Floats(), poison)),
          hn::GetLane(hn::SumOfLanes(Words(), sum))};
}

void multiply(const Product& product) {
  constexpr int64_t kSlack = 32;
  alignas(64) std::array<int16_t, kDeepestInt8 + kSlack> rounded;
  std::array<RoundedRow, kRowBlock> rows;
  const int64_t stride = product.b.depth / kSlack * kSlack + kSlack;
  const int64_t most = std::min(kRowBlock, std::ssize(rounded) / stride);
  // Blocks of nearly equal size, so that the last is no sliver.
  const int64_t blocks = std::max<int64_t>(1, ceil_div(product.rows, most));
  const int64_t block = ceil_div(product.rows, blocks);
  for (int64_t row = 0; row < product.rows; row += block) {
    Product part = product;
    part.rows = std::min(block, product.rows - row);
    part.start = product.start.from(row);
    part.out = product.out.from(row);
    for (int64_t r = 0; r < part.rows; ++r)
      rows[r] = round_row(product.a[row + r], product.b.depth, &rounded[r * stride]);
    const ByteTiles tiles{part, {rounded.data(), stride}, rows.data()};
    if constexpr (HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128) {
      multiply_plainly(tiles);
    } else {
      multiply_all(tiles);
    }
  }
}

GemmKernel kernel() { return {kLanes, kPanelWidth, multiply, Precision::int8}; }

}  // namespace
}  // namespace nestrnn::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nestrnn::internal {

HWY_EXPORT(kernel);

GemmKernel int8_kernel() { return HWY_DYNAMIC_DISPATCH(kernel)(); }

}  // namespace nestrnn::internal
#endif
