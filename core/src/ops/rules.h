// Checks and shape rules that many ops share. `op` is the name with which an error starts.
#pragma once

#include <cstdint>
#include <string_view>

#include "core/internal/check.h"

namespace nestrnn::internal {

/// The dtypes that an op takes.
enum class AllowedTypes : uint8_t { floats, numbers, booleans, numbers_or_booleans, anything };

[[noreturn]] void fail_dtype(std::string_view op, const Tensor& x, AllowedTypes allowed);

inline void check_input(std::string_view op, const Tensor& x,
                        AllowedTypes allowed = AllowedTypes::anything) {
  if (!x.defined()) fail_dtype(op, x, allowed);
  const DType dtype = x.dtype();
  const bool is_float = dtype == DType::float32 || dtype == DType::float64;
  const bool is_number = is_float || is_integer(dtype);
  const bool is_bool = dtype == DType::boolean;
  const bool ok = allowed == AllowedTypes::anything ||
                  (allowed == AllowedTypes::floats && is_float) ||
                  (allowed == AllowedTypes::numbers && is_number) ||
                  (allowed == AllowedTypes::booleans && is_bool) ||
                  (allowed == AllowedTypes::numbers_or_booleans && (is_number || is_bool));
  if (!ok) fail_dtype(op, x, allowed);
}

inline void check_same_device(std::string_view op, const Tensor& a, const Tensor& b) {
  require(a.device() == b.device(), "{}: expected one device, got {} and {}", op, a.device(),
          b.device());
}

/// `a` has been checked already.
inline void check_same_dtype_and_device(std::string_view op, const Tensor& a, const Tensor& b) {
  require(b.defined() && a.dtype() == b.dtype(), "{}: expected one dtype, got {} and {}", op, a, b);
  check_same_device(op, a, b);
}

/// Checks `axis`, and returns it counted from the front. If the op inserts `added` axes, `axis`
/// refers to the result.
inline int check_axis(std::string_view op, const Tensor& x, int64_t axis, int added = 0) {
  check_input(op, x);
  const int rank = x.rank() + added;
  require(axis >= -rank && axis < rank, "{}: axis {} is out of range for {}", op, axis, x);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

/// gradient * slope, in which a gradient of zero stays zero even if the slope is NaN. So values
/// that were computed and then masked out, such as padding, can't spoil a gradient.
Tensor chain_rule(const Tensor& gradient, const Tensor& slope);

/// The shape that a and b broadcast to, by NumPy's rule.
Shape broadcast_shapes(std::string_view op, const Shape& a, const Shape& b);

}  // namespace nestrnn::internal
