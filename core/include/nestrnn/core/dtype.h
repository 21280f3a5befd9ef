#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <string>

namespace nestrnn {

/// The type of a tensor's elements. float16, bfloat16, uint8, int8 and int16 are storage types:
/// they can be copied, rearranged and cast, but have no arithmetic.
enum class DType : uint8_t {
  float32,   ///< IEEE single precision: `float`.
  float64,   ///< IEEE double precision: `double`.
  float16,   ///< IEEE half precision; storage only.
  bfloat16,  ///< The upper 16 bits of a float32; storage only.
  int32,     ///< `int32_t`.
  int64,     ///< `int64_t`.
  boolean,   ///< `bool`, in one byte.
  uint8,     ///< `uint8_t`; storage only.
  int8,      ///< `int8_t`; storage only.
  int16,     ///< `int16_t`; storage only.
};

/// The size of one element, in bytes.
constexpr int64_t size_of(DType dtype) {
  if (dtype == DType::float64 || dtype == DType::int64) return 8;
  if (dtype == DType::float32 || dtype == DType::int32) return 4;
  return dtype == DType::boolean || dtype == DType::uint8 || dtype == DType::int8 ? 1 : 2;
}

/// True for int32 and int64, the integer types that have arithmetic and serve as indices.
constexpr bool is_integer(DType dtype) { return dtype == DType::int32 || dtype == DType::int64; }

/// True for float32, float64, float16 and bfloat16.
constexpr bool is_floating(DType dtype) { return dtype <= DType::bfloat16; }

/// NumPy's name for the dtype: "float32", "bool".
std::string to_string(DType dtype);

/// The C++ types in which elements are read and written.
template <class T>
concept Element = std::same_as<T, float> || std::same_as<T, double> || std::same_as<T, int32_t> ||
                  std::same_as<T, int64_t> || std::same_as<T, bool> || std::same_as<T, uint8_t> ||
                  std::same_as<T, int8_t> || std::same_as<T, int16_t>;

/// The dtype whose elements have the C++ type `T`.
template <Element T>
constexpr DType dtype_of() {
  if (std::same_as<T, float>) return DType::float32;
  if (std::same_as<T, double>) return DType::float64;
  if (std::same_as<T, int32_t>) return DType::int32;
  if (std::same_as<T, uint8_t>) return DType::uint8;
  if (std::same_as<T, int8_t>) return DType::int8;
  if (std::same_as<T, int16_t>) return DType::int16;
  return std::same_as<T, int64_t> ? DType::int64 : DType::boolean;
}

}  // namespace nestrnn
