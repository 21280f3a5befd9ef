#include "core/src/cpu/vector_math.h"

#include <algorithm>
#include <cmath>
#include <limits>

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/src/cpu/vector_math.cc"
#include <hwy/foreach_target.h>
#include "core/src/cpu/vectors-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace nestrnn::internal::HWY_NAMESPACE {
namespace {

struct UnaryPass {
  const float* x;
  float* out;
  int64_t count;

  template <class Function>
  HWY_INLINE void operator()(Function function) const {
    transform(function, count, out, x);
  }
};

struct SquareRoot {
  HWY_INLINE Vec operator()(Vec x) const { return hn::Sqrt(x); }
};

struct Swish {
  HWY_INLINE Vec operator()(Vec x) const { return hn::Mul(x, Sigmoid{}(x)); }
};

bool unary(Unary function, const float* x, float* out, int64_t count) {
  const UnaryPass pass{x, out, count};
  switch (function.op) {
    case UnaryOp::exp: pass(Exp{}); return true;
    case UnaryOp::sqrt: pass(SquareRoot{}); return true;
    case UnaryOp::swish: pass(Swish{}); return true;
    default: return with_activation(function, pass);
  }
}

template <BinaryOp kOp>
struct Arithmetic {
  HWY_INLINE Vec operator()(Vec a, Vec b) const {
    if constexpr (kOp == BinaryOp::add) return hn::Add(a, b);
    if constexpr (kOp == BinaryOp::subtract) return hn::Sub(a, b);
    if constexpr (kOp == BinaryOp::multiply) return hn::Mul(a, b);
    if constexpr (kOp == BinaryOp::scale)
      return hn::IfThenZeroElse(hn::Eq(a, splat(0)), hn::Mul(a, b));
    if constexpr (kOp == BinaryOp::leak)
      return hn::IfThenElse(hn::Lt(a, splat(0)), hn::Mul(a, b), a);
    if constexpr (kOp == BinaryOp::minimum)
      return hn::IfThenElse(hn::Or(hn::Lt(a, b), hn::IsNaN(a)), a, b);
    if constexpr (kOp == BinaryOp::maximum)
      return hn::IfThenElse(hn::Or(hn::Gt(a, b), hn::IsNaN(a)), a, b);
    return hn::Div(a, b);
  }
};

template <BinaryOp kOp, bool kOnLeft = false>
struct WithNumber {
  HWY_INLINE Vec operator()(Vec x) const {
    return kOnLeft ? Arithmetic<kOp>{}(splat(number), x) : Arithmetic<kOp>{}(x, splat(number));
  }
  float number;
};

template <BinaryOp kOp>
bool arithmetic(const float* a, int64_t a_step, const float* b, int64_t b_step, float* out,
                int64_t count) {
  if (a_step == 1 && b_step == 1) {
    transform(Arithmetic<kOp>{}, count, out, a, b);
  } else if (a_step == 1 && b_step == 0) {
    transform(WithNumber<kOp>{*b}, count, out, a);
  } else if (a_step == 0 && b_step == 1) {
    transform(WithNumber<kOp, true>{*a}, count, out, b);
  } else {
    return false;
  }
  return true;
}

bool binary(BinaryOp op, const float* a, int64_t a_step, const float* b, int64_t b_step, float* out,
            int64_t count) {
  switch (op) {
    case BinaryOp::add: return arithmetic<BinaryOp::add>(a, a_step, b, b_step, out, count);
    case BinaryOp::subtract:
      return arithmetic<BinaryOp::subtract>(a, a_step, b, b_step, out, count);
    case BinaryOp::multiply:
      return arithmetic<BinaryOp::multiply>(a, a_step, b, b_step, out, count);
    case BinaryOp::scale: return arithmetic<BinaryOp::scale>(a, a_step, b, b_step, out, count);
    case BinaryOp::divide: return arithmetic<BinaryOp::divide>(a, a_step, b, b_step, out, count);
    case BinaryOp::leak: return arithmetic<BinaryOp::leak>(a, a_step, b, b_step, out, count);
    case BinaryOp::minimum: return arithmetic<BinaryOp::minimum>(a, a_step, b, b_step, out, count);
    case BinaryOp::maximum: return arithmetic<BinaryOp::maximum>(a, a_step, b, b_step, out, count);
    default: return false;
  }
}

// The sum of function(x[i]). Blocks are summed in float32 and added up in float64, so that the
// error doesn't grow with the count.
template <class Function>
HWY_INLINE double sum_of(const Function& function, const float* x, int64_t count) {
  double total = 0;
  for (int64_t i = 0; i < count;) {
    const int64_t end = std::min(count, i + 32 * kLanes);
    Vec even = splat(0);
    Vec odd = splat(0);
    for (; i + 2 * kLanes <= end; i += 2 * kLanes) {
      even = hn::Add(even, function(load(x + i)));
      odd = hn::Add(odd, function(load(x + i + kLanes)));
    }
    for (; i < end; i += kLanes) {
      const auto some = hn::FirstN(Floats(), static_cast<size_t>(end - i));
      even = hn::Add(even, hn::IfThenElseZero(some, function(load_some(x + i, end - i))));
    }
    total += hn::GetLane(hn::SumOfLanes(Floats(), hn::Add(even, odd)));
  }
  return total;
}

// A NaN may be passed over here: it reaches the result through the sum.
HWY_INLINE float largest(const float* x, int64_t count) {
  Vec best = load_some(x + count - count % kLanes, count % kLanes,
                       -std::numeric_limits<float>::infinity());
  for (int64_t i = 0; i + kLanes <= count; i += kLanes) best = hn::Max(best, load(x + i));
  return hn::GetLane(hn::MaxOfLanes(Floats(), best));
}

struct ShiftedExp {
  HWY_INLINE Vec operator()(Vec x) const { return Exp{}(hn::Sub(x, splat(shift))); }
  float shift;
};

void softmax(const float* x, bool logarithm, float* out, int64_t count) {
  const float top = largest(x, count);
  transform(ShiftedExp{top}, count, out, x);
  const double total = sum_of(Linear{}, out, count);
  if (logarithm) {
    transform(WithNumber<BinaryOp::subtract>{top}, count, out, x);
    transform(WithNumber<BinaryOp::subtract>{static_cast<float>(std::log(total))}, count, out, out);
  } else {
    transform(WithNumber<BinaryOp::divide>{static_cast<float>(total)}, count, out, out);
  }
}

struct SquaredDistance {
  HWY_INLINE Vec operator()(Vec x) const {
    const Vec distance = hn::Sub(x, splat(mean));
    return hn::Mul(distance, distance);
  }
  float mean;
};

struct Standardize {
  HWY_INLINE Vec operator()(Vec x) const { return hn::Mul(hn::Sub(x, splat(mean)), splat(factor)); }
  HWY_INLINE Vec operator()(Vec x, Vec scale, Vec offset) const {
    return hn::MulAdd((*this)(x), scale, offset);
  }
  float mean;
  float factor;
};

void layer_norm(const float* x, const float* scale, const float* offset, float epsilon, float* out,
                int64_t count) {
  const auto n = static_cast<double>(count);
  const auto mean = static_cast<float>(sum_of(Linear{}, x, count) / n);
  const double variance = sum_of(SquaredDistance{mean}, x, count) / n;
  const Standardize standardize{mean, static_cast<float>(1 / std::sqrt(variance + epsilon))};
  if (scale != nullptr && offset != nullptr) {
    return transform(standardize, count, out, x, scale, offset);
  }
  transform(standardize, count, out, x);
  if (scale != nullptr) transform(Arithmetic<BinaryOp::multiply>{}, count, out, out, scale);
  if (offset != nullptr) transform(Arithmetic<BinaryOp::add>{}, count, out, out, offset);
}

}  // namespace
}  // namespace nestrnn::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nestrnn::internal {

HWY_EXPORT(unary);
HWY_EXPORT(binary);
HWY_EXPORT(softmax);
HWY_EXPORT(layer_norm);

bool vector_unary(Unary function, const float* x, float* out, int64_t count) {
  return HWY_DYNAMIC_DISPATCH(unary)(function, x, out, count);
}

bool vector_binary(BinaryOp op, const float* a, int64_t a_step, const float* b, int64_t b_step,
                   float* out, int64_t count) {
  return HWY_DYNAMIC_DISPATCH(binary)(op, a, a_step, b, b_step, out, count);
}

void vector_softmax(const float* x, bool logarithm, float* out, int64_t count) {
  HWY_DYNAMIC_DISPATCH(softmax)(x, logarithm, out, count);
}

void vector_layer_norm(const float* x, const float* scale, const float* offset, float epsilon,
                       float* out, int64_t count) {
  HWY_DYNAMIC_DISPATCH(layer_norm)(x, scale, offset, epsilon, out, count);
}

}  // namespace nestrnn::internal
#endif
