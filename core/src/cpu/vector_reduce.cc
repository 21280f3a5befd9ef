#include "core/internal/vector_reduce.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/src/cpu/vector_reduce.cc"
#include <hwy/foreach_target.h>
#include "core/src/cpu/reductions-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace nestrnn::internal::HWY_NAMESPACE {
namespace {

// Each of these reduces kWidth adjacent columns of x [size, inner], which stay in registers.

struct SumColumns {
  template <int64_t kWidth>
  HWY_INLINE void reduce(const float* x, int64_t size, int64_t inner, float* out) const {
    using Doubles = hn::CappedTag<double, kWidth>;
    const Doubles d;
    constexpr auto kStep = static_cast<int64_t>(hn::MaxLanes(Doubles()));
    constexpr int64_t kVectors = kWidth / kStep;
    const int64_t whole = size - size % kPartialSums;
    hn::Vec<Doubles> totals[kVectors];
    for (auto& total : totals) total = hn::Zero(d);
    for (int64_t i = whole; i < size; ++i) {
      for (int64_t v = 0; v < kVectors; ++v)
        totals[v] = hn::Add(totals[v], load_widened(d, x + i * inner + v * kStep));
    }
    const int64_t parts = std::min(whole, kPartialSums);
#pragma GCC unroll 1
    for (int64_t part = 0; part < parts; ++part) {
      hn::Vec<Doubles> sums[kVectors];
      for (int64_t v = 0; v < kVectors; ++v)
        sums[v] = load_widened(d, x + part * inner + v * kStep);
      for (int64_t i = part + kPartialSums; i < whole; i += kPartialSums) {
        for (int64_t v = 0; v < kVectors; ++v)
          sums[v] = hn::Add(sums[v], load_widened(d, x + i * inner + v * kStep));
      }
      for (int64_t v = 0; v < kVectors; ++v) totals[v] = hn::Add(totals[v], sums[v]);
    }
    for (int64_t v = 0; v < kVectors; ++v) store_narrowed(totals[v], d, out + v * kStep);
  }
};

struct ExtremeColumns {
  template <int64_t kWidth>
  HWY_INLINE void reduce(const float* x, int64_t size, int64_t inner, float* out) const {
    using D = hn::CappedTag<float, kWidth>;
    const D d;
    constexpr auto kStep = static_cast<int64_t>(hn::MaxLanes(D()));
    constexpr int64_t kVectors = kWidth / kStep;
    hn::Vec<hn::RebindToSigned<D>> best[kVectors];
    for (auto& key : best) key = hn::Set(hn::RebindToSigned<D>(), INT32_MIN);
    for (int64_t i = 0; i < size; ++i) {
      for (int64_t v = 0; v < kVectors; ++v)
        best[v] = hn::Max(best[v], key_of(d, hn::LoadU(d, x + i * inner + v * kStep), sign));
    }
    for (int64_t v = 0; v < kVectors; ++v)
      hn::StoreU(value_of_key(d, best[v], sign), d, out + v * kStep);
  }

  float sign;
};

// Strips of kWidth columns from `first` on, and then narrower ones for the rest.
template <int64_t kWidth, class Columns>
void reduce_strips(Columns columns, const float* x, AxisSplit axis, int64_t first, float* out) {
  const auto [outer, size, inner] = axis;
  const int64_t end = inner - inner % kWidth;
  for (int64_t i = 0; first < end && i < outer; ++i) {
    for (int64_t j = first; j < end; j += kWidth)
      columns.template reduce<kWidth>(x + i * size * inner + j, size, inner, out + i * inner + j);
  }
  if constexpr (kWidth > 1) {
    if (end < inner) reduce_strips<kWidth / 2>(columns, x, axis, end, out);
  }
}

void reduce_floats(ReduceOp op, const float* x, AxisSplit axis, float* out) {
  if (op == ReduceOp::sum) {
    if (axis.inner > 1) return reduce_strips<2 * kLanes>(SumColumns{}, x, axis, 0, out);
    for (int64_t i = 0; i < axis.outer; ++i) out[i] = sum_of(x + i * axis.size, axis.size);
    return;
  }
  const float sign = op == ReduceOp::min ? -0.0F : 0.0F;
  if (axis.inner > 1) return reduce_strips<2 * kLanes>(ExtremeColumns{sign}, x, axis, 0, out);
  for (int64_t i = 0; i < axis.outer; ++i) out[i] = extreme_of(x + i * axis.size, axis.size, sign);
}

}  // namespace
}  // namespace nestrnn::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nestrnn::internal {

HWY_EXPORT(reduce_floats);

void vector_reduce(ReduceOp op, const float* x, AxisSplit axis, float* out) {
  HWY_DYNAMIC_DISPATCH(reduce_floats)(op, x, axis, out);
}

}  // namespace nestrnn::internal
#endif
