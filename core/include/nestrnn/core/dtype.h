#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <string>

namespace nestrnn {

/// float16 and bfloat16 are for storage: they move and cast, but take no arithmetic.
enum class DType : uint8_t { float32, float64, float16, bfloat16, int32, int64, boolean };

/// Bytes an element.
constexpr int64_t size_of(DType dtype) {
  if (dtype == DType::float64 || dtype == DType::int64) return 8;
  if (dtype == DType::float32 || dtype == DType::int32) return 4;
  return dtype == DType::boolean ? 1 : 2;
}

constexpr bool is_integer(DType dtype) { return dtype == DType::int32 || dtype == DType::int64; }
constexpr bool is_floating(DType dtype) { return !is_integer(dtype) && dtype != DType::boolean; }

/// NumPy's name for it: "float32", "bool".
std::string to_string(DType dtype);

/// The C++ types in which elements are read and written.
template <class T>
concept Element = std::same_as<T, float> || std::same_as<T, double> || std::same_as<T, int32_t> ||
                  std::same_as<T, int64_t> || std::same_as<T, bool>;

template <Element T>
constexpr DType dtype_of() {
  if (std::same_as<T, float>) return DType::float32;
  if (std::same_as<T, double>) return DType::float64;
  if (std::same_as<T, int32_t>) return DType::int32;
  return std::same_as<T, int64_t> ? DType::int64 : DType::boolean;
}

}  // namespace nestrnn
