// ONNX's element types, and the dtype in which a graph holds the values of each.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "nestrnn/core/dtype.h"

namespace nestrnn::internal::onnx {

/// The numbers of TensorProto.DataType that the passes name.
inline constexpr int64_t kFloat32Type = 1;
inline constexpr int64_t kUint8Type = 2;
inline constexpr int64_t kInt32Type = 6;
inline constexpr int64_t kInt64Type = 7;
inline constexpr int64_t kBoolType = 9;

struct ElementType {
  enum class Kind : uint8_t { native, half, signed_integer, unsigned_integer, unsupported };

  std::string_view name;
  Kind kind = Kind::unsupported;
  int bits = 0;
  std::optional<DType> dtype{};  // only a type that has one can be that of a port

  bool is_narrow_integer() const {
    return kind == Kind::signed_integer || kind == Kind::unsigned_integer;
  }
  /// Whether it is held in another dtype than its own.
  bool is_narrow() const { return kind == Kind::half || is_narrow_integer(); }

  /// Of a narrow type. float32 is exact for integers of up to 16 bits, and has the fused kernels.
  DType held_as() const { return bits == 32 ? DType::int64 : DType::float32; }

  /// Of a narrow integer.
  int64_t lowest() const { return kind == Kind::signed_integer ? -(int64_t{1} << (bits - 1)) : 0; }
  int64_t highest() const { return lowest() + (int64_t{1} << bits) - 1; }
};

/// Any number has one, though it may be unsupported.
const ElementType& element_type(int64_t number);

/// The same, but it throws unsupported, with the type's name.
const ElementType& supported_type(int64_t number);

int64_t type_number(DType dtype);

}  // namespace nestrnn::internal::onnx
