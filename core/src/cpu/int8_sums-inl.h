// The integer sums of one row of inputs with one panel of int8 weights, which is two vectors of
// outputs. Each kind gives exactly the same sums. Highway includes this once for each instruction
// set.
//
// The dot products are in assembly, since Debian 12's Highway lacks them, and a compiler won't
// inline an intrinsic into a function that is built for CPUs without it.
#if defined(NESTRNN_INT8_SUMS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef NESTRNN_INT8_SUMS_INL_H
#undef NESTRNN_INT8_SUMS_INL_H
#else
#define NESTRNN_INT8_SUMS_INL_H
#endif

#include <cstring>

#if defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

#include "core/src/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nestrnn::internal::HWY_NAMESPACE {

using Words = hn::Rebind<int32_t, Floats>;
using WordVec = hn::Vec<Words>;

/// For each output, the sum over pairs of a[k] w[k] + a[k + 1] w[k + 1]. It may wrap around.
template <bool kUsesVnni>
struct PairSums {
  // An implicit constructor would be compiled for the baseline, whatever the target around it.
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
    const auto inputs = hn::BitCast(Shorts(), hn::Set(Words(), both));
    auto factors = hn::LoadU(Shorts(), weights);
    if constexpr (kShift > 0) factors = hn::ShiftRight<kShift>(factors);
#if HWY_TARGET == HWY_AVX3
    if constexpr (kUsesVnni) {
      asm("vpdpwssd %2, %1, %0" : "+v"(first.raw) : "v"(inputs.raw), "v"(factors.raw));
      return;
    }
#endif
    first = hn::ReorderWidenMulAccumulate(Words(), inputs, factors, first, second);
  }
  HWY_INLINE WordVec total() const { return hn::RearrangeToOddPlusEven(first, second); }
#endif

  WordVec first;
  WordVec second;  // which NEON needs, and x86 does not
};

/// Widening bytes would be the slowest step. So each int16 holds two outputs' weights, as
/// 256 high + low + 128, and is multiplied as it is. A shift gives the high sums, and the low ones
/// are what is left.
template <bool kUsesVnni = false>
struct ShortSums {
  static constexpr int64_t kDepth = 2;  // of one `add`

  HWY_INLINE ShortSums() : whole(), shifted() {}

  static void arrange(int16_t* /*row*/, int64_t /*depth*/) {}

  HWY_INLINE void add(const int16_t* inputs, const int16_t* weights) {
    whole.template add<0>(inputs, weights);
    shifted.template add<8>(inputs, weights);
  }
  HWY_INLINE WordVec low(WordVec sum_of_inputs) const {
    return hn::Sub(whole.total(),
                   hn::Add(hn::ShiftLeft<8>(high()), hn::ShiftLeft<7>(sum_of_inputs)));
  }
  HWY_INLINE WordVec high() const { return shifted.total(); }

  PairSums<kUsesVnni> whole;
  PairSums<kUsesVnni> shifted;
};

#if HWY_TARGET == HWY_AVX3
using DotProductSums = ShortSums<true>;
inline bool has_dot_products() { return __builtin_cpu_supports("avx512vnni"); }

#elif HWY_TARGET == HWY_NEON && defined(__aarch64__) && defined(__linux__)
/// NEON's dot product is of bytes alone, so each input is split as 256 upper + lower.
struct DotProductSums {
  static constexpr int64_t kDepth = 4;

  /// Each group of four inputs becomes its four lower bytes and then its upper ones, in the order
  /// 0, 2, 1, 3, which is how `add` finds the weights.
  static void arrange(int16_t* row, int64_t depth) {
    const uint8x16_t order{0, 4, 2, 6, 1, 5, 3, 7, 8, 12, 10, 14, 9, 13, 11, 15};
    std::fill(row + depth, row + (depth + 7) / 8 * 8, int16_t{0});
    for (int64_t k = 0; k < depth; k += 8) {
      const int16x8_t half = vdupq_n_s16(128);
      const int16x8_t split = veorq_s16(vaddq_s16(vld1q_s16(row + k), half), half);
      vst1q_s16(row + k, vreinterpretq_s16_u8(vqtbl1q_u8(vreinterpretq_u8_s16(split), order)));
    }
  }

  HWY_INLINE void add(const int16_t* inputs, const int16_t* weights) {
    const int8x8_t bytes = vreinterpret_s8_s16(vld1_s16(inputs));
    const int8x16_t first = vreinterpretq_s8_s16(vld1q_s16(weights));
    const int8x16_t second = vreinterpretq_s8_s16(vld1q_s16(weights + 8));
    accumulate(lows, veorq_s8(vtrn1q_s8(first, second), vdupq_n_s8(-128)), bytes);
    accumulate(highs, vtrn2q_s8(first, second), bytes);
  }
  HWY_INLINE WordVec low(WordVec /*sum_of_inputs*/) const { return total(lows); }
  HWY_INLINE WordVec high() const { return total(highs); }

  struct Parts {
    int32x4_t lower = vdupq_n_s32(0);
    int32x4_t upper = vdupq_n_s32(0);
  };
  static HWY_INLINE void accumulate(Parts& sums, int8x16_t weights, int8x8_t bytes) {
    asm(".arch armv8.2-a+dotprod\n"
        "sdot %0.4s, %2.16b, %3.4b[0]\n"
        "sdot %1.4s, %2.16b, %3.4b[1]"
        : "+&w"(sums.lower), "+&w"(sums.upper)
        : "w"(weights), "w"(bytes));
  }
  static HWY_INLINE WordVec total(const Parts& sums) {
    return WordVec(vaddq_s32(vshlq_n_s32(sums.upper, 8), sums.lower));
  }

  Parts lows;
  Parts highs;
};
inline bool has_dot_products() { return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0; }

#else
using DotProductSums = ShortSums<>;
inline bool has_dot_products() { return false; }
#endif

}  // namespace nestrnn::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
