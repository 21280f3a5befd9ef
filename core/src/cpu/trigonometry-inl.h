// Vector forms of the trigonometric and hyperbolic functions. Highway includes this once for each
// instruction set.
#if defined(NESTRNN_TRIGONOMETRY_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef NESTRNN_TRIGONOMETRY_INL_H
#undef NESTRNN_TRIGONOMETRY_INL_H
#else
#define NESTRNN_TRIGONOMETRY_INL_H
#endif

#include <numbers>

#include "core/src/cpu/special_functions-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nestrnn::internal::HWY_NAMESPACE {

inline HWY_NOINLINE Vec each_lane(UnaryOp op, Vec x) {
  float lanes[kLanes];
  store(x, lanes);
#pragma GCC unroll 1
  for (float& lane : lanes) lane = apply(Unary{op}, lane);
  return load(lanes);
}

/// The C library's function, lane by lane, for ops that models seldom use.
struct EachLane {
  HWY_INLINE Vec operator()(Vec x) const { return each_lane(op, x); }
  UnaryOp op;
};

#if HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128
HWY_INLINE Vec sine(Vec x, bool is_cosine) {
  return each_lane(is_cosine ? UnaryOp::cos : UnaryOp::sin, x);
}
#else
/// sin(x + quarter pi / 2), for |x| up to 2^28. It works in float64, where taking away the nearest
/// multiple of pi leaves all the digits that a float needs.
HWY_INLINE HalfVec half_sine(HalfVec narrow, double quarter) {
  const hn::Repartition<double, Floats> d;
  const auto x = hn::PromoteTo(d, narrow);
  // As in exp_parts, the sum holds the nearest integer n in its low bits.
  const auto rounder = hn::Set(d, 0x1.8p52);
  const auto rounded =
      hn::Add(hn::MulAdd(x, hn::Set(d, std::numbers::inv_pi), hn::Set(d, quarter / 2)), rounder);
  const auto n = hn::Sub(hn::Sub(rounded, rounder), hn::Set(d, quarter / 2));
  // pi is in two parts, of which the first has 25 bits and so multiplies exactly.
  const auto r = hn::NegMulAdd(n, hn::Set(d, 3.1786509547056392e-8),
                               hn::NegMulAdd(n, hn::Set(d, 0x1.921fb5p1), x));
  const auto ratio = polynomial(hn::Mul(r, r), 1.0, -1.0 / 6, 1.0 / 120, -1.0 / 5040, 1.0 / 362880,
                                -1.0 / 39916800, 1.0 / 6227020800);
  const auto sign = hn::ShiftLeft<63>(hn::BitCast(hn::Repartition<uint64_t, Floats>(), rounded));
  return hn::DemoteTo(hn::Half<Floats>(), hn::Xor(hn::Mul(r, ratio), hn::BitCast(d, sign)));
}

inline HWY_NOINLINE Vec sine(Vec x, bool is_cosine) {
  const hn::Half<Floats> half;
  const double quarter = is_cosine ? 1 : 0;
  const Vec result = hn::Combine(Floats(), half_sine(hn::UpperHalf(half, x), quarter),
                                 half_sine(hn::LowerHalf(half, x), quarter));
  const auto is_huge = hn::Gt(hn::Abs(x), splat(0x1p28F));
  if (hn::AllFalse(Floats(), is_huge)) return result;
  return hn::IfThenElse(is_huge, each_lane(is_cosine ? UnaryOp::cos : UnaryOp::sin, x), result);
}
#endif

struct Sin {
  HWY_INLINE Vec operator()(Vec x) const { return sine(x, false); }
};

struct Cos {
  HWY_INLINE Vec operator()(Vec x) const { return sine(x, true); }
};

}  // namespace nestrnn::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
