// Checks and shape rules that many ops share. `op` is the name with which an error starts.
#pragma once

#include <cstdint>
#include <string_view>

#include "core/internal/check.h"

namespace nestrnn::internal {

/// The dtypes that an op takes.
enum class Takes : uint8_t { floats, numbers, booleans, numbers_or_booleans, anything };

[[noreturn]] void fail_dtype(std::string_view op, const Tensor& x, Takes takes);

inline void check_input(std::string_view op, const Tensor& x, Takes takes = Takes::anything) {
  if (!x.defined()) fail_dtype(op, x, takes);
  const DType dtype = x.dtype();
  const bool is_float = dtype == DType::float32 || dtype == DType::float64;
  const bool is_number = is_float || is_integer(dtype);
  const bool is_bool = dtype == DType::boolean;
  const bool ok = takes == Takes::anything || (takes == Takes::floats && is_float) ||
                  (takes == Takes::numbers && is_number) || (takes == Takes::booleans && is_bool) ||
                  (takes == Takes::numbers_or_booleans && (is_number || is_bool));
  if (!ok) fail_dtype(op, x, takes);
}

inline void check_same_device(std::string_view op, const Tensor& a, const Tensor& b) {
  require(a.device() == b.device(), "{}: expected one device, got {} and {}", op, a.device(),
          b.device());
}

/// `a` has been checked already.
inline void check_same_kind(std::string_view op, const Tensor& a, const Tensor& b) {
  require(b.defined() && a.dtype() == b.dtype(), "{}: expected one dtype, got {} and {}", op, a, b);
  check_same_device(op, a, b);
}

/// The axis of `x` counted from the front. With `added` axes, it is an axis of the result.
inline int check_axis(std::string_view op, const Tensor& x, int64_t axis, int added = 0) {
  check_input(op, x);
  const int rank = x.rank() + added;
  require(axis >= -rank && axis < rank, "{}: axis {} is out of range for {}", op, axis, x);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

/// The chain rule: their product, in which a gradient of zero stays zero even if the slope is NaN.
/// So whatever was computed and then masked out, as padding is, can't spoil a gradient.
Tensor chain(const Tensor& gradient, const Tensor& slope);

/// NumPy's rule.
Shape broadcast_shapes(std::string_view op, const Shape& a, const Shape& b);

}  // namespace nestrnn::internal
