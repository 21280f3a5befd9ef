// The one order in which every sum adds, so that its bits do not depend on the layout. Whole groups
// of 8 elements go to 8 partial sums. The total starts from 0, adds the elements that are left
// over, and then adds the partial sums in order.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "core/internal/functions.h"

namespace nestrnn::internal {

inline constexpr int64_t kPartialSums = 8;

template <class T>
T sum_adjacent(const T* x, int64_t count) {
  std::array<Sum<T>, kPartialSums> sums{};
  int64_t i = 0;
  for (; i + kPartialSums <= count; i += kPartialSums) {
    for (int64_t j = 0; j < kPartialSums; ++j) sums[j] += static_cast<Sum<T>>(x[i + j]);
  }
  Sum<T> total = 0;
  for (; i < count; ++i) total += static_cast<Sum<T>>(x[i]);
  for (const Sum<T> sum : sums) total += sum;
  return static_cast<T>(total);
}

/// x is [size, inner].
template <class T>
void sum_columns(const T* x, int64_t size, int64_t inner, T* out) {
  constexpr int64_t kColumns = 128;
  const int64_t whole = size - size % kPartialSums;
  for (int64_t first = 0; first < inner; first += kColumns) {
    const int64_t count = std::min(kColumns, inner - first);
    const auto sum_rows = [&](int64_t begin, int64_t end, int64_t step) {
      std::array<Sum<T>, kColumns> sums;
      std::fill_n(sums.begin(), count, 0);
      for (int64_t i = begin; i < end; i += step) {
        const T* row = x + i * inner + first;
        for (int64_t j = 0; j < count; ++j) sums[j] += static_cast<Sum<T>>(row[j]);
      }
      return sums;
    };
    auto totals = sum_rows(whole, size, 1);
    for (int64_t part = 0; part < std::min(whole, kPartialSums); ++part) {
      const auto sums = sum_rows(part, whole, kPartialSums);
      for (int64_t j = 0; j < count; ++j) totals[j] += sums[j];
    }
    for (int64_t j = 0; j < count; ++j) out[first + j] = static_cast<T>(totals[j]);
  }
}

}  // namespace nestrnn::internal
