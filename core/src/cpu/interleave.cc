#include <algorithm>
#include <cstring>
#include <type_traits>

#include "core/internal/lanes.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/src/cpu/interleave.cc"
#include <hwy/foreach_target.h>
#include <hwy/cache_control.h>
#include "core/src/cpu/vectors-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace nestrnn::internal::HWY_NAMESPACE {
namespace {

using Sources = std::span<const std::byte* const>;
using Targets = std::span<std::byte* const>;

#if HWY_TARGET == HWY_SCALAR
int64_t interleave_words(Sources, int64_t, std::byte*) { return 0; }
int64_t deinterleave_words(const std::byte*, int64_t, int64_t, Targets) { return 0; }
#else

// Rows are often cold, and too short and too many for the processor to fetch them in time.
constexpr int64_t kPrefetchFloats = 64;

// Each round puts the even values of all the vectors before the odd ones, which rotates the bits of
// a value's index by one. So log2(n) rounds transpose a matrix whose rows have n values.
template <size_t kRowLength, class D, int kVectors>
HWY_INLINE void transpose(D d, hn::Vec<D> (&vectors)[kVectors]) {
  if constexpr (kRowLength > 1) {
    hn::Vec<D> next[kVectors];
#pragma GCC unroll 16
    for (int i = 0; i < kVectors / 2; ++i) {
      next[i] = hn::ConcatEven(d, vectors[2 * i + 1], vectors[2 * i]);
      next[kVectors / 2 + i] = hn::ConcatOdd(d, vectors[2 * i + 1], vectors[2 * i]);
    }
#pragma GCC unroll 16
    for (int i = 0; i < kVectors; ++i) vectors[i] = next[i];
    transpose<kRowLength / 2>(d, vectors);
  }
}

// The two block functions take kWidth values of each row at a time, and return how many values they
// have done. The last block overlaps the one before, unless so little is left that single values
// are quicker.

template <int kRows, int64_t kWidth>
HWY_NOINLINE int64_t interleave_blocks(Sources rows, int64_t count, float* tile) {
  const hn::CappedTag<float, kWidth> d;
  int64_t done = 0;
  while (count - done > kWidth / 16) {
    const int64_t at = std::min(done, count - kWidth);
    const int64_t ahead = std::min(at + kPrefetchFloats, count - 1);
    hn::Vec<decltype(d)> vectors[kRows];
#pragma GCC unroll 16
    for (int i = 0; i < kRows; ++i) {
      const auto* row = reinterpret_cast<const float*>(rows[i]);
      hwy::Prefetch(row + ahead);
      vectors[i] = hn::LoadU(d, row + at);
    }
    transpose<kWidth>(d, vectors);
#pragma GCC unroll 16
    for (int i = 0; i < kRows; ++i) hn::StoreU(vectors[i], d, tile + at * kRows + i * kWidth);
    done = at + kWidth;
  }
  return done;
}

template <int kRows, int64_t kWidth>
HWY_NOINLINE int64_t deinterleave_blocks(const float* tile, int64_t count, Targets rows) {
  const hn::CappedTag<float, kWidth> d;
  int64_t done = 0;
  while (count - done > kWidth / 16) {
    const int64_t at = std::min(done, count - kWidth);
    const int64_t ahead = std::min(at + kPrefetchFloats, count - 1);
    hn::Vec<decltype(d)> vectors[kRows];
#pragma GCC unroll 16
    for (int i = 0; i < kRows; ++i) vectors[i] = hn::LoadU(d, tile + at * kRows + i * kWidth);
    transpose<kRows>(d, vectors);
#pragma GCC unroll 16
    for (size_t i = 0; i < kRows; ++i) {
      if (i >= rows.size()) break;
      auto* row = reinterpret_cast<float*>(rows[i]);
      hwy::Prefetch(row + ahead);
      hn::StoreU(vectors[i], d, row + at);
    }
    done = at + kWidth;
  }
  return done;
}

template <int kRows = 16>
int64_t interleave_rows(Sources rows, int64_t count, float* tile) {
  if (rows.size() == kRows) {
    if (count >= kLanes) return interleave_blocks<kRows, kLanes>(rows, count, tile);
    return count >= 4 ? interleave_blocks<kRows, 4>(rows, count, tile) : 0;
  }
  if constexpr (kRows > 2) return interleave_rows<kRows / 2>(rows, count, tile);
  return 0;
}

template <int kRows = 16>
int64_t deinterleave_rows(const float* tile, int64_t lanes, int64_t count, Targets rows) {
  if (lanes == kRows) {
    if (count >= kLanes) return deinterleave_blocks<kRows, kLanes>(tile, count, rows);
    return count >= 4 ? deinterleave_blocks<kRows, 4>(tile, count, rows) : 0;
  }
  if constexpr (kRows > 2) return deinterleave_rows<kRows / 2>(tile, lanes, count, rows);
  return 0;
}

int64_t interleave_words(Sources rows, int64_t count, std::byte* tile) {
  return interleave_rows(rows, count, reinterpret_cast<float*>(tile));
}

int64_t deinterleave_words(const std::byte* tile, int64_t lanes, int64_t count, Targets rows) {
  return deinterleave_rows(reinterpret_cast<const float*>(tile), lanes, count, rows);
}
#endif

}  // namespace
}  // namespace nestrnn::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nestrnn::internal {
namespace {

// Calls `visit(size)` with the bytes of a value as a constant.
template <class Visit>
void visit_size(int64_t bytes, const Visit& visit) {
  switch (bytes) {
    case 1: return visit(std::integral_constant<int64_t, 1>());
    case 2: return visit(std::integral_constant<int64_t, 2>());
    case 4: return visit(std::integral_constant<int64_t, 4>());
    default: return visit(std::integral_constant<int64_t, 8>());
  }
}

}  // namespace

HWY_EXPORT(interleave_words);
HWY_EXPORT(deinterleave_words);

void interleave(std::span<const std::byte* const> rows, int64_t count, int64_t bytes,
                std::byte* tile) {
  const int64_t lanes = std::ssize(rows);
  if (lanes == 1) {
    std::copy_n(rows[0], count * bytes, tile);
    return;
  }
  const int64_t done = bytes == 4 ? HWY_DYNAMIC_DISPATCH(interleave_words)(rows, count, tile) : 0;
  visit_size(bytes, [=](auto size) {
    for (int64_t i = done; i < count; ++i) {
      for (int64_t lane = 0; lane < lanes; ++lane)
        std::memcpy(tile + (i * lanes + lane) * size, rows[lane] + i * size, size);
    }
  });
}

void deinterleave(const std::byte* tile, int64_t lanes, int64_t count, int64_t bytes,
                  std::span<std::byte* const> rows) {
  if (lanes == 1 && !rows.empty()) {
    std::copy_n(tile, count * bytes, rows[0]);
    return;
  }
  const int64_t done =
      bytes == 4 ? HWY_DYNAMIC_DISPATCH(deinterleave_words)(tile, lanes, count, rows) : 0;
  visit_size(bytes, [=](auto size) {
    for (int64_t i = done; i < count; ++i) {
      for (int64_t lane = 0; lane < std::ssize(rows); ++lane)
        std::memcpy(rows[lane] + i * size, tile + (i * lanes + lane) * size, size);
    }
  });
}

}  // namespace nestrnn::internal
#endif
