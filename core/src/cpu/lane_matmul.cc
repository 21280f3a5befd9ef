#include <algorithm>

#include "core/internal/lanes.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/src/cpu/lane_matmul.cc"
#include <hwy/foreach_target.h>
#include "core/src/cpu/vectors-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace nestrnn::internal::HWY_NAMESPACE {
namespace {

// Repeats the first `count` lanes of x across the vector. `count` is a power of two.
template <class D>
HWY_INLINE hn::Vec<D> repeat_first(D d, hn::Vec<D> x, int64_t count) {
  const hn::RebindToSigned<D> di;
  const auto indices = hn::And(hn::Iota(di, 0), hn::Set(di, static_cast<int32_t>(count - 1)));
  return hn::TableLookupLanes(x, hn::IndicesFromVec(d, indices));
}

// Multiplies kWidth of the lanes, in tiles of kRows by kVectors. The product is at least one tile,
// so the last tiles can overlap those before. With kRepeat a vector holds all the lanes of several
// adjacent columns, and an element of `a` is repeated to match.
template <int64_t kWidth, int kRows, int kVectors, bool kRepeat = false>
HWY_NOINLINE void multiply_tiles(const LaneProduct& product, const float* a, const float* b,
                                 float* out) {
  const hn::CappedTag<float, kWidth> d;
  const LaneProduct p = product;  // a local copy, which no store can alias
  const int64_t vector_columns = kRepeat ? kWidth / p.lanes : 1;
  const int64_t a_row = p.a_row_stride * p.lanes;
  const int64_t a_depth = p.a_depth_stride * p.lanes;
  const int64_t b_depth = p.b_depth_stride * p.lanes;
  const int64_t b_column = p.b_column_stride * p.lanes;
  for (int64_t i = 0; i < p.rows; i += kRows) {
    const int64_t row = std::min(i, p.rows - kRows);
    for (int64_t j = 0; j < p.columns; j += kVectors * vector_columns) {
      const int64_t column = std::min(j, p.columns - kVectors * vector_columns);
      hn::Vec<decltype(d)> sums[kRows * kVectors];
#pragma GCC unroll 8
      for (int n = 0; n < kRows * kVectors; ++n) sums[n] = hn::Zero(d);
      for (int64_t k = 0; k < p.depth; ++k) {
        const float* left = a + row * a_row + k * a_depth;
        const float* right = b + column * b_column + k * b_depth;
#pragma GCC unroll 8
        for (int n = 0; n < kRows * kVectors; ++n) {
          auto x = hn::LoadU(d, left + n / kVectors * a_row);
          if constexpr (kRepeat) x = repeat_first(d, x, p.lanes);
          const auto y = hn::LoadU(d, right + n % kVectors * vector_columns * b_column);
          sums[n] = hn::MulAdd(x, y, sums[n]);
        }
      }
      float* corner = out + (row * p.columns + column) * p.lanes;
#pragma GCC unroll 8
      for (int n = 0; n < kRows * kVectors; ++n) {
        const int64_t element = n / kVectors * p.columns + n % kVectors * vector_columns;
        hn::StoreU(sums[n], d, corner + element * p.lanes);
      }
    }
  }
}

// Uses the widest vectors that the product can fill.
template <int64_t kWidth>
void multiply_lanes(const LaneProduct& product, const float* a, const float* b, float* out) {
  if constexpr (kWidth >= 8) {
    const int64_t row = product.columns * product.lanes;
    if (product.lanes < kWidth && kWidth % product.lanes == 0 && product.b_column_stride == 1 &&
        product.rows >= 4 && row >= kWidth) {
      if (row % (2 * kWidth) == 0) return multiply_tiles<kWidth, 4, 2, true>(product, a, b, out);
      return multiply_tiles<kWidth, 4, 1, true>(product, a, b, out);
    }
  }
  if constexpr (kWidth > 1) {
    if (product.lanes % kWidth != 0) return multiply_lanes<kWidth / 2>(product, a, b, out);
  }
  auto* multiply = multiply_tiles<kWidth, 1, 1>;
  if (product.rows >= 4 && product.columns >= 2) {
    multiply = multiply_tiles<kWidth, 4, 2>;
  } else if (product.columns >= 4) {
    multiply = multiply_tiles<kWidth, 1, 4>;
  }
  for (int64_t lane = 0; lane < product.lanes; lane += kWidth)
    multiply(product, a + lane, b + lane, out + lane);
}

void multiply_all(const LaneProduct& product, const float* a, const float* b, float* out) {
  multiply_lanes<kLanes>(product, a, b, out);
}

}  // namespace
}  // namespace nestrnn::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nestrnn::internal {

HWY_EXPORT(multiply_all);

void lane_matmul(const LaneProduct& product, const float* a, const float* b, float* out) {
  HWY_DYNAMIC_DISPATCH(multiply_all)(product, a, b, out);
}

}  // namespace nestrnn::internal
#endif
