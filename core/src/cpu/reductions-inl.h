// float32 sums and minima or maxima of adjacent elements. Highway includes this once for each
// instruction set.
#if defined(NESTRNN_REDUCTIONS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef NESTRNN_REDUCTIONS_INL_H
#undef NESTRNN_REDUCTIONS_INL_H
#else
#define NESTRNN_REDUCTIONS_INL_H
#endif

#include "core/src/cpu/sums.h"
#include "core/src/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nestrnn::internal::HWY_NAMESPACE {

template <class Doubles>
HWY_INLINE hn::Vec<Doubles> load_widened(Doubles d, const float* from) {
  return hn::PromoteTo(d, hn::LoadU(hn::Rebind<float, Doubles>(), from));
}

template <class Doubles>
HWY_INLINE void store_narrowed(hn::Vec<Doubles> v, Doubles d, float* to) {
#if HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128
  // On these, DemoteTo turns infinity into the largest float.
  double lanes[hn::MaxLanes(Doubles())];
  hn::StoreU(v, d, lanes);
  for (const double lane : lanes) *to++ = static_cast<float>(lane);
#else
  const hn::Rebind<float, decltype(d)> floats;
  hn::StoreU(hn::DemoteTo(floats, v), floats, to);
#endif
}

/// Adds in the order that sums.h defines.
HWY_INLINE float sum_of(const float* x, int64_t count) {
  const hn::CappedTag<double, kPartialSums> d;
  constexpr auto kWidth = static_cast<int64_t>(hn::MaxLanes(decltype(d)()));
  const int64_t whole = count - count % kPartialSums;
  double total = 0;
  for (int64_t i = whole; i < count; ++i) total += x[i];
  if (whole == 0) return static_cast<float>(total);

  hn::Vec<decltype(d)> sums[kPartialSums / kWidth];
  for (int64_t j = 0; j < kPartialSums / kWidth; ++j) sums[j] = load_widened(d, x + j * kWidth);
  for (int64_t i = kPartialSums; i < whole; i += kPartialSums) {
    for (int64_t j = 0; j < kPartialSums / kWidth; ++j)
      sums[j] = hn::Add(sums[j], load_widened(d, x + i + j * kWidth));
  }
  double lanes[kPartialSums];
  for (int64_t j = 0; j < kPartialSums / kWidth; ++j) hn::StoreU(sums[j], d, lanes + j * kWidth);
  for (const double sum : lanes) total += sum;
  return static_cast<float>(total);
}

// Minima and maxima compare integer keys, in which -0 is below 0 and NaN is above all. That order
// is total, so a result does not depend on which elements meet first. A minimum is a maximum of
// negated values: `sign` is -0 for a minimum, and 0 for a maximum.

/// Reverses the order of negative floats' bits, so that integer order matches float order. It is
/// its own inverse.
template <class Integers>
HWY_INLINE Integers reverse_negatives(Integers bits) {
  const hn::DFromV<Integers> d;
  return hn::Xor(bits, hn::And(hn::ShiftRight<31>(bits), hn::Set(d, INT32_MAX)));
}

template <class D>
HWY_INLINE auto key_of(D d, hn::Vec<D> x, float sign) {
  const hn::RebindToSigned<D> di;
  const auto key = reverse_negatives(hn::BitCast(di, hn::Xor(x, hn::Set(d, sign))));
  return hn::IfThenElse(hn::RebindMask(di, hn::Eq(x, x)), key, hn::Set(di, INT32_MAX));
}

template <class D>
HWY_INLINE hn::Vec<D> value_of_key(D d, hn::Vec<hn::RebindToSigned<D>> key, float sign) {
  return hn::Xor(hn::BitCast(d, reverse_negatives(key)), hn::Set(d, sign));
}

/// `count` is at least a vector of `d`, so the last vector can overlap the one before.
template <class D>
HWY_INLINE float extreme_of(D d, const float* x, int64_t count, float sign) {
  constexpr auto kWidth = static_cast<int64_t>(hn::MaxLanes(D()));
  auto best = key_of(d, hn::LoadU(d, x + count - kWidth), sign);
  for (int64_t i = 0; i + kWidth < count; i += kWidth)
    best = hn::Max(best, key_of(d, hn::LoadU(d, x + i), sign));
  return hn::GetLane(value_of_key(d, hn::MaxOfLanes(hn::RebindToSigned<D>(), best), sign));
}

HWY_INLINE float extreme_of(const float* x, int64_t count, float sign) {
  if (count >= kLanes) return extreme_of(Floats(), x, count, sign);
  if (count >= 4) return extreme_of(hn::CappedTag<float, 4>(), x, count, sign);
  return extreme_of(hn::CappedTag<float, 1>(), x, count, sign);
}

}  // namespace nestrnn::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
