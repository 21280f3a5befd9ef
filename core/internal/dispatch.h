// From values known at run time to template arguments.
#pragma once

#include <cstdint>

#include "nestrnn/core/dtype.h"

namespace nestrnn::internal {

/// Calls `visit(T{})` with float or double.
template <class Visit>
decltype(auto) visit_float(DType dtype, const Visit& visit) {
  return dtype == DType::float32 ? visit(float{}) : visit(double{});
}

/// Calls `visit(T{})` with int32_t or int64_t.
template <class Visit>
decltype(auto) visit_integer(DType dtype, const Visit& visit) {
  return dtype == DType::int32 ? visit(int32_t{}) : visit(int64_t{});
}

template <class Visit>
decltype(auto) visit_number(DType dtype, const Visit& visit) {
  return is_integer(dtype) ? visit_integer(dtype, visit) : visit_float(dtype, visit);
}

/// Calls `visit(T{})` with the element type of any dtype but the storage-only ones.
template <class Visit>
decltype(auto) visit_element(DType dtype, const Visit& visit) {
  return dtype == DType::boolean ? visit(bool{}) : visit_number(dtype, visit);
}

/// Calls `visit(T{})` with an unsigned type as wide as `dtype`, for kernels that only move bits.
template <class Visit>
decltype(auto) visit_bits(DType dtype, const Visit& visit) {
  switch (size_of(dtype)) {
    case 1: return visit(uint8_t{});
    case 2: return visit(uint16_t{});
    case 4: return visit(uint32_t{});
    default: return visit(uint64_t{});
  }
}

}  // namespace nestrnn::internal
