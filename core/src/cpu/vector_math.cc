#include "core/src/cpu/vector_math.h"

#include <algorithm>
#include <cmath>

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/src/cpu/vector_math.cc"
#include <hwy/foreach_target.h>
#include "core/src/cpu/functions-inl.h"
#include "core/src/cpu/reductions-inl.h"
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

void unary(Unary function, const float* x, float* out, int64_t count) {
  with_unary(function, UnaryPass{x, out, count});
}

template <class Function, bool kOnLeft = false>
struct WithNumber {
  HWY_INLINE Vec operator()(Vec x) const {
    return kOnLeft ? Function{}(splat(number), x) : Function{}(x, splat(number));
  }
  float number;
};

// One step is 1, and the other is 1 or 0.
struct BinaryPass {
  const float* a;
  int64_t a_step;
  const float* b;
  int64_t b_step;
  float* out;
  int64_t count;

  template <class Function>
  HWY_INLINE void operator()(Function function) const {
    if (b_step == 0) return transform(WithNumber<Function>{*b}, count, out, a);
    if (a_step == 0) return transform(WithNumber<Function, true>{*a}, count, out, b);
    transform(function, count, out, a, b);
  }
};

void binary(BinaryOp op, const float* a, int64_t a_step, const float* b, int64_t b_step, float* out,
            int64_t count) {
  with_arithmetic(op, BinaryPass{a, a_step, b, b_step, out, count});
}

struct ShiftedExp {
  HWY_INLINE Vec operator()(Vec x) const { return Exp{}(hn::Sub(x, splat(shift))); }
  float shift;
};

void softmax(const float* x, bool logarithm, float* out, int64_t count) {
  using Minus = WithNumber<Arithmetic<BinaryOp::subtract>>;
  const float top = extreme_of(x, count, 0);
  transform(ShiftedExp{top}, count, out, x);
  const float total = sum_of(out, count);
  if (logarithm) {
    transform(Minus{top}, count, out, x);
    transform(Minus{hn::GetLane(Log{}(splat(total)))}, count, out, out);
  } else {
    transform(WithNumber<Arithmetic<BinaryOp::divide>>{total}, count, out, out);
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
    return hn::Add(hn::Mul((*this)(x), scale), offset);
  }
  float mean;
  float factor;
};

void layer_norm(const float* x, const float* scale, const float* offset, float epsilon, float* out,
                int64_t count) {
  const auto n = static_cast<float>(count);
  const float mean = sum_of(x, count) / n;
  transform(SquaredDistance{mean}, count, out, x);
  const Standardize standardize{mean, 1 / std::sqrt(sum_of(out, count) / n + epsilon)};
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

void vector_unary(Unary function, const float* x, float* out, int64_t count) {
  HWY_DYNAMIC_DISPATCH(unary)(function, x, out, count);
}

void vector_binary(BinaryOp op, const float* a, int64_t a_step, const float* b, int64_t b_step,
                   float* out, int64_t count) {
  const auto kernel = HWY_DYNAMIC_DISPATCH(binary);
  if ((a_step | b_step) == 1) return kernel(op, a, a_step, b, b_step, out, count);
  // Every layout must reach the same kernel, so that results are bit-identical.
  constexpr int64_t kChunk = 256;
  float left[kChunk];
  float right[kChunk];
  for (int64_t first = 0; first < count; first += kChunk) {
    const int64_t size = std::min(kChunk, count - first);
    for (int64_t i = 0; i < size; ++i) {
      left[i] = a[(first + i) * a_step];
      right[i] = b[(first + i) * b_step];
    }
    kernel(op, left, 1, right, 1, out + first, size);
  }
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
