// Integer arithmetic with no branches, which the compiler vectorises for each instruction set.
// Highway's own conversions round differently from one instruction set to another.
#include "core/src/cpu/half_casts.h"

#include <bit>

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/src/cpu/half_casts.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace nestrnn::internal::HWY_NAMESPACE {
namespace {

constexpr int32_t kInfinity = 0x7f800000;
constexpr int32_t kBiasGap = (127 - 15) << 23;
constexpr int32_t kMinNormal = 113 << 23;  // of float16, as float32

HWY_INLINE int32_t choose(bool is_first, int32_t first, int32_t second) {
  const int32_t mask = -static_cast<int32_t>(is_first);
  return (first & mask) | (second & ~mask);
}

HWY_INLINE float from_float16(int32_t half) {
  const int32_t magnitude = half & 0x7fff;
  const int32_t normal = (magnitude << 13) + choose(magnitude >= 0x7c00, 2 * kBiasGap, kBiasGap);
  const auto tiny = std::bit_cast<int32_t>(static_cast<float>(magnitude) * 0x1p-24F);
  return std::bit_cast<float>(choose(magnitude < 0x400, tiny, normal) | (half & 0x8000) << 16);
}

HWY_INLINE int32_t to_float16(int32_t bits) {
  const int32_t magnitude = bits & 0x7fffffff;
  // One ulp of 0.5 equals one ulp of a subnormal float16, so the sum rounds correctly.
  const int32_t tiny = std::bit_cast<int32_t>(std::bit_cast<float>(magnitude) + 0.5F) - (126 << 23);
  const int32_t normal = (magnitude - kBiasGap + 0xfff + (magnitude >> 13 & 1)) >> 13;
  const int32_t huge = choose(magnitude > kInfinity, 0x7e00, 0x7c00);
  return choose(magnitude >= 143 << 23, huge, choose(magnitude < kMinNormal, tiny, normal)) |
         (bits >> 16 & 0x8000);
}

HWY_INLINE int32_t to_bfloat16(int32_t bits) {
  const int32_t magnitude = bits & 0x7fffffff;
  const auto rounded = static_cast<int32_t>((magnitude + 0x7fffU + (magnitude >> 16 & 1)) >> 16);
  return choose(magnitude > kInfinity, 0x7fc0, rounded) | (bits >> 16 & 0x8000);
}

void widen(DType dtype, const uint16_t* from, float* to, int64_t count) {
  if (dtype == DType::float16) {
    for (int64_t i = 0; i < count; ++i) to[i] = from_float16(from[i]);
  } else {
    for (int64_t i = 0; i < count; ++i) to[i] = std::bit_cast<float>(uint32_t{from[i]} << 16);
  }
}

void narrow(DType dtype, const float* from, uint16_t* to, int64_t count) {
  if (dtype == DType::float16) {
    for (int64_t i = 0; i < count; ++i)
      to[i] = static_cast<uint16_t>(to_float16(std::bit_cast<int32_t>(from[i])));
  } else {
    for (int64_t i = 0; i < count; ++i)
      to[i] = static_cast<uint16_t>(to_bfloat16(std::bit_cast<int32_t>(from[i])));
  }
}

}  // namespace
}  // namespace nestrnn::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nestrnn::internal {

HWY_EXPORT(widen);
HWY_EXPORT(narrow);

void widen_halves(DType dtype, const uint16_t* from, float* to, int64_t count) {
  HWY_DYNAMIC_DISPATCH(widen)(dtype, from, to, count);
}

void narrow_to_halves(DType dtype, const float* from, uint16_t* to, int64_t count) {
  HWY_DYNAMIC_DISPATCH(narrow)(dtype, from, to, count);
}

}  // namespace nestrnn::internal
#endif
