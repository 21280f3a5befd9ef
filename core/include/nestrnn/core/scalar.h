#pragma once

#include <concepts>
#include <cstdint>

namespace nestrnn {

/// A number of any C++ type, kept exactly until it is given a dtype.
class Scalar {
 public:
  /// A floating-point number, kept as a double.
  template <std::floating_point T>
  constexpr Scalar(T value) : real_(static_cast<double>(value)) {}

  /// An integer or bool. An unsigned value beyond int64 is kept as a double.
  template <std::integral T>
  constexpr Scalar(T value)
      : real_(static_cast<double>(value)),
        integer_(static_cast<int64_t>(value)),
        is_integer_((integer_ < 0) == (real_ < 0)) {}

  /// Whether it was made from an integer or bool whose value fits int64.
  constexpr bool is_integer() const { return is_integer_; }

  /// The value as a double, which rounds integers beyond 2^53.
  constexpr double real() const { return real_; }

  /// The exact value. Meaningful only if `is_integer()`.
  constexpr int64_t integer() const { return integer_; }

 private:
  double real_ = 0;
  int64_t integer_ = 0;
  bool is_integer_ = false;
};

}  // namespace nestrnn
