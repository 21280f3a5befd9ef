#pragma once

#include <compare>
#include <cstdint>
#include <cstdlib>
#include <numeric>

#include "core/internal/check.h"

namespace nestrnn::internal::graph {

/// A fraction in lowest terms. Both terms fit in 31 bits, so that no product overflows.
struct Ratio {
  Ratio(int64_t numerator = 0, int64_t denominator = 1)
      : num(numerator / std::gcd(numerator, denominator)),
        den(denominator / std::gcd(numerator, denominator)) {
    require(std::abs(num) >> 31 == 0 && den > 0 && den >> 31 == 0,
            "a size along time is too large");
  }

  bool is_whole() const { return den == 1; }
  int64_t ceil() const { return num > 0 ? (num + den - 1) / den : num / den; }

  /// `count` times this ratio, rounded down. `count` must fit in 31 bits.
  int64_t of(int64_t count) const { return num * count / den; }

  friend Ratio operator+(Ratio a, Ratio b) {
    return {a.num * b.den + b.num * a.den, a.den * b.den};
  }
  friend Ratio operator-(Ratio a, Ratio b) {
    return {a.num * b.den - b.num * a.den, a.den * b.den};
  }
  friend Ratio operator*(Ratio a, Ratio b) { return {a.num * b.num, a.den * b.den}; }
  /// `b` is above zero.
  friend Ratio operator/(Ratio a, Ratio b) { return {a.num * b.den, a.den * b.num}; }
  friend bool operator==(Ratio a, Ratio b) = default;
  friend std::strong_ordering operator<=>(Ratio a, Ratio b) {
    return a.num * b.den <=> b.num * a.den;
  }

  int64_t num;
  int64_t den;
};

}  // namespace nestrnn::internal::graph
