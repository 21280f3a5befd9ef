// Operands broadcast as in NumPy. They must share a dtype and a device: nothing converts silently.
#pragma once

#include <concepts>
#include <type_traits>
#include <utility>

#include "nestrnn/core/scalar.h"
#include "nestrnn/core/tensor.h"

namespace nestrnn {

/// An argument of an elementwise op: a tensor, or a number that adopts the other operand's dtype
/// and device. Only its constructors are part of the supported API.
class Operand {
 public:
  /// Refers to `tensor` without copying the handle, so `tensor` must outlive the operand.
  Operand(const Tensor& tensor) : borrowed_(&tensor) {}

  /// A number of any arithmetic type.
  template <class T>
    requires std::is_arithmetic_v<T>
  Operand(T number) : number_(number), is_number_(true) {}

  /// Anything that converts to a tensor, such as a nest that is a single leaf.
  template <std::convertible_to<Tensor> T>
  Operand(const T& value) : converted_(value) {}

  /// The tensor, or null if the operand is a number.
  const Tensor* tensor() const {
    if (is_number_) return nullptr;
    return borrowed_ != nullptr ? borrowed_ : &converted_;
  }

  /// The number, if `tensor()` is null.
  Scalar number() const { return number_; }

 private:
  const Tensor* borrowed_ = nullptr;
  Tensor converted_;
  Scalar number_ = 0;
  bool is_number_ = false;
};

/// Elementwise sum. Here and in the other binary ops, operands broadcast as in NumPy, and must
/// share a dtype and a device. Integers wrap around on overflow.
Tensor operator+(const Operand& a, const Operand& b);

/// Elementwise difference. Integers wrap around on overflow.
Tensor operator-(const Operand& a, const Operand& b);

/// Elementwise product. Integers wrap around on overflow.
Tensor operator*(const Operand& a, const Operand& b);

/// Elementwise negation. Integers wrap around on overflow.
Tensor operator-(const Tensor& x);

/// Elementwise quotient. Integers round toward zero. An integer divisor of zero is an error, here
/// and in `mod`.
Tensor operator/(const Operand& a, const Operand& b);

/// The remainder with the sign of `b`, as Python's `%`.
Tensor mod(const Operand& a, const Operand& b);

/// Elementwise minimum. NaN on either side gives NaN.
Tensor minimum(const Operand& a, const Operand& b);

/// Elementwise maximum. NaN on either side gives NaN.
Tensor maximum(const Operand& a, const Operand& b);

/// minimum(maximum(x, low), high). NaN in any operand gives NaN.
Tensor clip(const Tensor& x, const Operand& low, const Operand& high);

/// Elementwise absolute value, for floats and integers.
Tensor abs(const Tensor& x);

/// Elementwise exponential, for float32 and float64.
Tensor exp(const Tensor& x);

/// Elementwise natural logarithm, for float32 and float64.
Tensor log(const Tensor& x);

/// Elementwise square root, for float32 and float64.
Tensor sqrt(const Tensor& x);

/// Elementwise power, for float32 and float64.
Tensor pow(const Operand& base, const Operand& exponent);

/// Elementwise a == b, as bool.
Tensor equal(const Operand& a, const Operand& b);

/// Elementwise a != b, as bool.
Tensor not_equal(const Operand& a, const Operand& b);

/// Elementwise a < b, as bool.
Tensor less(const Operand& a, const Operand& b);

/// Elementwise a <= b, as bool.
Tensor less_equal(const Operand& a, const Operand& b);

/// Elementwise a > b, as bool.
Tensor greater(const Operand& a, const Operand& b);

/// Elementwise a >= b, as bool.
Tensor greater_equal(const Operand& a, const Operand& b);

/// Elementwise AND of bools. For XOR, use `not_equal`.
Tensor logical_and(const Operand& a, const Operand& b);

/// Elementwise OR of bools.
Tensor logical_or(const Operand& a, const Operand& b);

/// Elementwise NOT of a bool tensor.
Tensor logical_not(const Tensor& x);

/// `x` where the bool `condition` holds, else `y`. A NaN in the operand that is not chosen does not
/// leak through.
Tensor where(const Tensor& condition, const Operand& x, const Operand& y);

/// Converts the elements to `dtype`. Floats become integers by rounding toward zero; they saturate,
/// and NaN becomes 0.
Tensor cast(const Tensor& x, DType dtype);

}  // namespace nestrnn
