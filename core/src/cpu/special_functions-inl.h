// Vector forms of log, erf, softplus, elu and pow. The polynomials are minimax fits. Highway
// includes this once for each instruction set.
#if defined(NESTRNN_SPECIAL_FUNCTIONS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef NESTRNN_SPECIAL_FUNCTIONS_INL_H
#undef NESTRNN_SPECIAL_FUNCTIONS_INL_H
#else
#define NESTRNN_SPECIAL_FUNCTIONS_INL_H
#endif

#include <cmath>
#include <limits>
#include <numbers>

#include "core/src/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nestrnn::internal::HWY_NAMESPACE {

inline constexpr float kInfinity = std::numeric_limits<float>::infinity();
inline constexpr float kNaN = std::numeric_limits<float>::quiet_NaN();

/// By Horner's rule. The constant term comes first.
template <class V, class T, class... Rest>
HWY_INLINE V polynomial(V x, T first, Rest... rest) {
  const V constant = hn::Set(hn::DFromV<V>(), first);
  if constexpr (sizeof...(rest) == 0) {
    return constant;
  } else {
    return hn::MulAdd(polynomial(x, rest...), x, constant);
  }
}

/// x = 2^exponent * (1 + fraction), where 1 + fraction is from sqrt(1/2) to sqrt(2).
struct LogParts {
  Vec exponent;
  Vec fraction;
};

/// For x that is not negative. The exponent is -infinity for 0, and x for infinity and NaN.
HWY_INLINE LogParts log_parts(Vec x) {
  const hn::RebindToSigned<Floats> di;
  const auto denormal = hn::Lt(x, splat(std::numeric_limits<float>::min()));
  const Vec normal = hn::IfThenElse(denormal, hn::Mul(x, splat(0x1p23F)), x);
  const auto bits = hn::BitCast(di, hn::Abs(normal));
  const auto lowest = hn::BitCast(di, splat(std::numbers::sqrt2_v<float> / 2));
  const auto above = hn::Sub(bits, lowest);
  const Vec mantissa =
      hn::BitCast(Floats(), hn::Add(hn::And(above, hn::Set(di, 0x7FFFFF)), lowest));
  Vec exponent = hn::ConvertTo(Floats(), hn::ShiftRight<23>(above));
  exponent = hn::Sub(exponent, hn::IfThenElseZero(denormal, splat(23)));
  exponent = hn::IfThenElse(hn::Eq(x, splat(0)), splat(-kInfinity), exponent);
  return {hn::IfThenElse(hn::Lt(x, splat(kInfinity)), exponent, x), hn::Sub(mantissa, splat(1))};
}

HWY_INLINE Vec log_of(LogParts x) {
  const Vec f = x.fraction;
  const Vec f2 = hn::Mul(f, f);
  // (log(1 + f) - f) / f^2, as its even and odd terms, which run side by side.
  const Vec even =
      polynomial(f2, -0.5F, -0.250008196F, -0.166234091F, -0.131595299F, -0.0763730034F);
  const Vec odd = polynomial(f2, 0.333333313F, 0.200012445F, 0.14201498F, 0.127627537F);
  return hn::MulAdd(x.exponent, splat(std::numbers::ln2_v<float>),
                    hn::MulAdd(f2, hn::MulAdd(f, odd, even), f));
}

struct Log {
  HWY_INLINE Vec operator()(Vec x) const {
    return hn::IfThenElse(hn::Lt(x, splat(0)), splat(kNaN), log_of(log_parts(x)));
  }
};

struct Softplus {
  // max(x, 0) + log(1 + t) with t = exp(-|x|). Adding 1 to a small t would lose its digits.
  HWY_INLINE Vec operator()(Vec x) const {
    const Vec t = Exp{}(hn::Neg(hn::Abs(x)));
    const auto halved = hn::Gt(t, splat(std::numbers::sqrt2_v<float> - 1));
    const LogParts sum{hn::IfThenElseZero(halved, splat(1)),
                       hn::IfThenElse(halved, hn::MulAdd(t, splat(0.5F), splat(-0.5F)), t)};
    return hn::Add(at_least(x, 0), log_of(sum));
  }
};

struct Elu {
  HWY_INLINE Vec operator()(Vec x) const {
    const Vec below = hn::Mul(splat(slope), exp_minus_one(clamp(x, -20, 0)));
    return hn::IfThenElse(hn::Lt(x, splat(0)), below, x);
  }
  float slope;
};

struct Erf {
  // Near 0 it is an odd polynomial. Further out it is 1 - erfc, and log(erfc) is the polynomial.
  HWY_INLINE Vec operator()(Vec x) const {
    const Vec boundary = splat(0.875F);
    const Vec a = at_most(hn::Abs(x), 4);
    const Vec excess = polynomial(hn::Mul(a, a), 0.128379151F, -0.376125067F, 0.112819575F,
                                  -0.0267718323F, 0.00500093866F, -0.000603086548F);
    const Vec log_erfc = polynomial(hn::Sub(a, boundary), -1.5328244F, -2.43022275F, -0.826512158F,
                                    -0.0469832718F, 0.0114100631F, -0.00216518738F, 0.00022723274F);
    const Vec outer = hn::Neg(exp_minus_one(log_erfc));
    return hn::CopySign(hn::IfThenElse(hn::Lt(a, boundary), hn::MulAdd(a, excess, a), outer), x);
  }
};

#if HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128
HWY_INLINE Vec power(Vec x, Vec y) {
  float bases[kLanes];
  float exponents[kLanes];
  store(x, bases);
  store(y, exponents);
  for (int64_t i = 0; i < kLanes; ++i) bases[i] = std::pow(bases[i], exponents[i]);
  return load(bases);
}
#else
using HalfVec = hn::Vec<hn::Half<Floats>>;

/// 2^(y log2(x)), from the parts of x. It works in float64, since y magnifies the error of the
/// logarithm. So a result that a float can hold comes out exact.
HWY_INLINE HalfVec half_power(HalfVec exponent, HalfVec fraction, HalfVec y) {
  const hn::Repartition<double, Floats> d;
  const auto f = hn::PromoteTo(d, fraction);
  const auto s = hn::Div(f, hn::Add(f, hn::Set(d, 2)));  // log(1 + f) = 2 atanh(s)
  const auto ratio = polynomial(hn::Mul(s, s), 2.8853900817901468, 0.96179667327642726,
                                0.57708359604641191, 0.4116721179320314, 0.34074029523988036);
  auto t = hn::Mul(hn::PromoteTo(d, y), hn::MulAdd(s, ratio, hn::PromoteTo(d, exponent)));
  const auto limit = hn::Set(d, 200);
  t = hn::IfThenElse(hn::Gt(hn::Abs(t), limit), hn::CopySignToAbs(limit, t), t);
  // As in exp_parts, the sum holds the nearest integer in its low bits.
  const auto rounder = hn::Set(d, 0x1.8p52 + 1023);
  const auto rounded = hn::Add(t, rounder);
  const auto scale = hn::ShiftLeft<52>(hn::BitCast(hn::Repartition<uint64_t, Floats>(), rounded));
  const auto rest = polynomial(hn::Sub(t, hn::Sub(rounded, rounder)), 1.0, 0.69314720286039488,
                               0.24022647912884731, 0.055503324626953357, 0.0096184374067653563,
                               0.0013398877076709688, 0.00015353355029796726);
  return hn::DemoteTo(hn::Half<Floats>(), hn::Mul(rest, hn::BitCast(d, scale)));
}

inline HWY_NOINLINE Vec power(Vec x, Vec y) {
  const hn::Half<Floats> half;
  const auto [exponent, fraction] = log_parts(hn::Abs(x));
  Vec result = hn::Combine(Floats(),
                           half_power(hn::UpperHalf(half, exponent), hn::UpperHalf(half, fraction),
                                      hn::UpperHalf(half, y)),
                           half_power(hn::LowerHalf(half, exponent), hn::LowerHalf(half, fraction),
                                      hn::LowerHalf(half, y)));

  // The special cases of std::pow.
  const auto integer = hn::Eq(hn::Round(y), y);
  const Vec half_y = hn::Mul(y, splat(0.5F));
  const auto odd = hn::AndNot(hn::Eq(hn::Round(half_y), half_y), integer);
  result = hn::IfThenElse(odd, hn::CopySign(result, x), result);
  const auto negative = hn::And(hn::Lt(x, splat(0)), hn::Gt(x, splat(-kInfinity)));
  result = hn::IfThenElse(hn::AndNot(integer, negative), splat(kNaN), result);
  const auto one = hn::Or(hn::Or(hn::Eq(y, splat(0)), hn::Eq(x, splat(1))),
                          hn::And(hn::Eq(x, splat(-1)), hn::Eq(hn::Abs(y), splat(kInfinity))));
  return hn::IfThenElse(one, splat(1), result);
}
#endif

struct Pow {
  // Most powers in models are squares, which are computed exactly as x * x.
  HWY_INLINE Vec operator()(Vec x, Vec y) const {
    const auto square = hn::Eq(y, splat(2));
    if (hn::AllTrue(Floats(), square)) return hn::Mul(x, x);
    return hn::IfThenElse(square, hn::Mul(x, x), power(x, y));
  }
};

}  // namespace nestrnn::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
