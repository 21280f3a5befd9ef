#pragma once

#include <concepts>
#include <cstdint>

namespace nestrnn {

/// A number of any C++ type, kept exactly until it is given a dtype.
class Scalar {
 public:
  template <std::floating_point T>
  constexpr Scalar(T value) : real_(static_cast<double>(value)) {}

  template <std::integral T>
  constexpr Scalar(T value)
      : real_(static_cast<double>(value)),
        integer_(static_cast<int64_t>(value)),
        is_integer_((integer_ < 0) == (real_ < 0)) {}

  constexpr bool is_integer() const { return is_integer_; }
  constexpr double real() const { return real_; }

  /// Meaningful only if `is_integer()`.
  constexpr int64_t integer() const { return integer_; }

 private:
  double real_ = 0;
  int64_t integer_ = 0;
  bool is_integer_ = false;
};

}  // namespace nestrnn
