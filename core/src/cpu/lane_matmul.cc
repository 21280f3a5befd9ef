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

// kWidth of the lanes, in tiles of kRows by kColumns. The product is at least one tile, so the last
// tiles can overlap those before.
template <int64_t kWidth, int kRows, int kColumns>
HWY_NOINLINE void multiply_tiles(const LaneProduct& product, const float* a, const float* b,
                                 float* out) {
  const hn::CappedTag<float, kWidth> d;
  const LaneProduct p = product;  // which no store can change
  const int64_t a_row = p.a_row_stride * p.lanes;
  const int64_t a_depth = p.a_depth_stride * p.lanes;
  const int64_t b_depth = p.b_depth_stride * p.lanes;
  const int64_t b_column = p.b_column_stride * p.lanes;
  for (int64_t i = 0; i < p.rows; i += kRows) {
    const int64_t row = std::min(i, p.rows - kRows);
    for (int64_t j = 0; j < p.columns; j += kColumns) {
      const int64_t column = std::min(j, p.columns - kColumns);
      hn::Vec<decltype(d)> sums[kRows * kColumns];
#pragma GCC unroll 8
      for (int n = 0; n < kRows * kColumns; ++n) sums[n] = hn::Zero(d);
      for (int64_t k = 0; k < p.depth; ++k) {
        const float* left = a + row * a_row + k * a_depth;
        const float* right = b + column * b_column + k * b_depth;
#pragma GCC unroll 8
        for (int n = 0; n < kRows * kColumns; ++n) {
          sums[n] = hn::MulAdd(hn::LoadU(d, left + n / kColumns * a_row),
                               hn::LoadU(d, right + n % kColumns * b_column), sums[n]);
        }
      }
      float* corner = out + (row * p.columns + column) * p.lanes;
#pragma GCC unroll 8
      for (int n = 0; n < kRows * kColumns; ++n)
        hn::StoreU(sums[n], d, corner + (n / kColumns * p.columns + n % kColumns) * p.lanes);
    }
  }
}

// The widest vectors that divide the lanes.
template <int64_t kWidth>
void multiply_lanes(const LaneProduct& product, const float* a, const float* b, float* out) {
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
