// Vector helpers and activation functions. Highway includes this once for each instruction set.
#if defined(NESTRNN_VECTORS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef NESTRNN_VECTORS_INL_H
#undef NESTRNN_VECTORS_INL_H
#else
#define NESTRNN_VECTORS_INL_H
#endif

#include <algorithm>
#include <cstdint>
#include <numbers>

#include <hwy/highway.h>

#include "core/internal/functions.h"

HWY_BEFORE_NAMESPACE();
namespace nestrnn::internal::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Vec = hn::Vec<Floats>;
inline constexpr auto kLanes = static_cast<int64_t>(hn::MaxLanes(Floats()));

HWY_INLINE Vec splat(float x) { return hn::Set(Floats(), x); }
HWY_INLINE Vec load(const float* from) { return hn::LoadU(Floats(), from); }
HWY_INLINE void store(Vec v, float* to) { hn::StoreU(v, Floats(), to); }

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3 && !HWY_MEM_OPS_MIGHT_FAULT
/// The first `count` lanes, for the end of an array; the others hold `rest`.
HWY_INLINE Vec load_partial(const float* from, int64_t count, float rest = 0) {
  const auto some =
      hn::FirstN(Floats(), static_cast<size_t>(std::clamp<int64_t>(count, 0, kLanes)));
  return hn::IfThenElse(some, hn::MaskedLoad(some, Floats(), from), splat(rest));
}

HWY_INLINE void store_partial(Vec v, float* to, int64_t count) {
  const auto some =
      hn::FirstN(Floats(), static_cast<size_t>(std::clamp<int64_t>(count, 0, kLanes)));
  hn::BlendedStore(v, some, Floats(), to);
}
#else
HWY_INLINE Vec load_partial(const float* from, int64_t count, float rest = 0) {
  float lanes[kLanes];
  for (int64_t i = 0; i < kLanes; ++i) lanes[i] = i < count ? from[i] : rest;
  return load(lanes);
}

HWY_INLINE void store_partial(Vec v, float* to, int64_t count) {
  float lanes[kLanes];
  store(v, lanes);
  for (int64_t i = 0; i < kLanes; ++i) {
    if (i < count) to[i] = lanes[i];
  }
}
#endif

/// out[i] = function(in[i]...). The tail runs through the same code, so that an element's bits
/// don't depend on where it lies.
template <class Function, class... In>
HWY_INLINE void transform(const Function& function, int64_t count, float* out, const In*... in) {
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) store(function(load(in + i)...), out + i);
  if (i < count) store_partial(function(load_partial(in + i, count - i)...), out + i, count - i);
}

// Clamps that propagate NaN. x86 returns the second operand for NaN; the others promise nothing.
#if HWY_ARCH_X86 && HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128
HWY_INLINE Vec at_most(Vec x, float high) { return hn::Min(splat(high), x); }
HWY_INLINE Vec at_least(Vec x, float low) { return hn::Max(splat(low), x); }
#else
HWY_INLINE Vec at_most(Vec x, float high) {
  return hn::IfThenElse(hn::Gt(x, splat(high)), splat(high), x);
}
HWY_INLINE Vec at_least(Vec x, float low) {
  return hn::IfThenElse(hn::Lt(x, splat(low)), splat(low), x);
}
#endif

HWY_INLINE Vec clamp(Vec x, float low, float high) { return at_most(at_least(x, low), high); }

/// Adding this rounds a float to an integer n, and leaves n's biased form in the low bits.
inline constexpr float kRounder = 0x1.8p23F + 127;

/// 2^n, from n + kRounder. n must be from -127 to 128, or it wraps around.
HWY_INLINE Vec power_of_two(Vec rounded) {
  return hn::BitCast(Floats(),
                     hn::ShiftLeft<23>(hn::BitCast(hn::RebindToUnsigned<Floats>(), rounded)));
}

/// ln 2 in two parts, of which the first multiplies a small integer exactly.
inline constexpr float kLn2High = 355.0F / 512;
inline constexpr auto kLn2Low = static_cast<float>(std::numbers::ln2 - kLn2High);

/// A minimax fit of exp(r) - 1 for |r| <= ln 2 / 2.
HWY_INLINE Vec small_exp_minus_one(Vec r) {
  const Vec r2 = hn::Mul(r, r);
  const Vec low = hn::MulAdd(r, splat(0.166665435F), splat(0.49999997F));
  const Vec high = hn::MulAdd(r2, splat(0.00138825097F),
                              hn::MulAdd(r, splat(0.00836658012F), splat(0.0416672006F)));
  return hn::MulAdd(r2, hn::MulAdd(r2, high, low), r);
}

/// exp(x) = power * (1 + fraction).
struct ExpParts {
  Vec power;
  Vec fraction;
};

HWY_INLINE ExpParts exp_parts(Vec x) {
  const Vec rounded = hn::MulAdd(x, splat(std::numbers::log2e_v<float>), splat(kRounder));
  const Vec n = hn::Sub(rounded, splat(kRounder));
  const Vec r = hn::MulAdd(n, splat(-kLn2Low), hn::MulAdd(n, splat(-kLn2High), x));
  return {power_of_two(rounded), small_exp_minus_one(r)};
}

/// exp(x) - 1, for x from -87 to 88.
HWY_INLINE Vec exp_minus_one(Vec x) {
  const ExpParts e = exp_parts(x);
  return hn::MulAdd(e.power, e.fraction, hn::Sub(e.power, splat(1)));
}

/// A fraction that is not yet divided, so that a product of two needs only one division.
struct Quotient {
  Vec numerator;
  Vec denominator;
};

/// exp(-x) is 2^n exp(-r), and exp(-r) is the Padé quotient (even - odd) / (even + odd), whose
/// division merges with the sigmoid's own. Below -83.6 the denominator is infinite.
HWY_INLINE Quotient sigmoid_quotient(Vec given) {
  const Vec x = clamp(given, -88, 80);
  const Vec rounded = hn::MulAdd(x, splat(-std::numbers::log2e_v<float>), splat(kRounder));
  const Vec n = hn::Sub(rounded, splat(kRounder));
  const Vec r = hn::MulAdd(n, splat(kLn2Low), hn::MulAdd(n, splat(kLn2High), x));
  const Vec r2 = hn::Mul(r, r);
  const Vec even = hn::MulAdd(r2, splat(12), splat(120));
  const Vec odd_over_r = hn::Add(r2, splat(60));
  const Vec sum = hn::MulAdd(r, odd_over_r, even);
  return {sum, hn::MulAdd(power_of_two(rounded), hn::NegMulAdd(r, odd_over_r, even), sum)};
}

/// Through exp(2|x|) - 1, which keeps small results accurate to their last digits. One part of ln 2
/// is enough, since tanh is nearly flat where n is large.
HWY_INLINE Quotient tanh_quotient(Vec x) {
  const Vec magnitude = at_most(hn::Abs(x), 10);
  const Vec rounded =
      hn::MulAdd(magnitude, splat(2 * std::numbers::log2e_v<float>), splat(kRounder));
  const Vec r = hn::MulAdd(hn::Sub(rounded, splat(kRounder)), splat(-std::numbers::ln2_v<float>),
                           hn::Add(magnitude, magnitude));
  const Vec power = power_of_two(rounded);
  const Vec minus_one = hn::MulAdd(power, small_exp_minus_one(r), hn::Sub(power, splat(1)));
  return {hn::CopySignToAbs(minus_one, x), hn::Add(minus_one, splat(2))};
}

// These are structs, since GCC compiles a lambda for the baseline, whatever the target around it.

struct Linear {
  HWY_INLINE Vec operator()(Vec x) const { return x; }
};

struct Exp {
  // Results near either end of the range need a power of two that no float holds. So `power` moves
  // towards the middle of the range, by a factor that the last product restores.
  HWY_INLINE Vec operator()(Vec x) const {
    const hn::RebindToUnsigned<Floats> bits;
    const ExpParts e = exp_parts(clamp(x, -110, 89));
    const Vec factor = hn::IfThenElse(hn::Lt(x, splat(0)), splat(0x1p-64F), splat(2));
    const auto shift = hn::Sub(hn::BitCast(bits, splat(1)), hn::BitCast(bits, factor));
    const Vec power = hn::BitCast(Floats(), hn::Add(hn::BitCast(bits, e.power), shift));
    return hn::Mul(hn::MulAdd(power, e.fraction, power), factor);
  }
};

struct Sigmoid {
  HWY_INLINE Vec operator()(Vec x) const {
    const Quotient q = sigmoid_quotient(x);
    return hn::Div(q.numerator, q.denominator);
  }
};

struct Tanh {
  HWY_INLINE Vec operator()(Vec x) const {
    const Quotient q = tanh_quotient(x);
    return hn::Div(q.numerator, q.denominator);
  }
};

struct Relu {
  HWY_INLINE Vec operator()(Vec x) const { return at_least(x, 0); }
};

struct Softsign {
  HWY_INLINE Vec operator()(Vec x) const { return hn::Div(x, hn::Add(hn::Abs(x), splat(1))); }
};

struct HardSigmoid {
  HWY_INLINE Vec operator()(Vec x) const {
    return clamp(hn::MulAdd(x, splat(slope), splat(0.5F)), 0, 1);
  }
  float slope;
};

/// Calls `pass(function)` with the vector form of an activation, and returns false if the op is not
/// an activation.
template <class Pass>
HWY_INLINE bool with_activation(Unary activation, const Pass& pass) {
  switch (activation.op) {
    case UnaryOp::sigmoid: pass(Sigmoid{}); return true;
    case UnaryOp::tanh: pass(Tanh{}); return true;
    case UnaryOp::relu: pass(Relu{}); return true;
    case UnaryOp::softsign: pass(Softsign{}); return true;
    case UnaryOp::hard_sigmoid:
      pass(HardSigmoid{static_cast<float>(activation.slope)});
      return true;
    case UnaryOp::linear: pass(Linear{}); return true;
    default: return false;
  }
}

}  // namespace nestrnn::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
