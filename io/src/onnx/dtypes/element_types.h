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
  std::optional<DType> dtype{};  // graph inputs and outputs need a type that has one

  bool is_narrow_integer() const {
    return kind == Kind::signed_integer || kind == Kind::unsigned_integer;
  }
  /// Whether values of this type are held in a wider dtype.
  bool is_narrow() const { return kind == Kind::half || is_narrow_integer(); }

  /// The dtype that holds a narrow type. float32 is exact for integers of up to 16 bits, and has
  /// the fused kernels.
  DType held_as() const { return bits == 32 ? DType::int64 : DType::float32; }

  /// The range of a narrow integer type.
  int64_t lowest() const { return kind == Kind::signed_integer ? -(int64_t{1} << (bits - 1)) : 0; }
  int64_t highest() const { return lowest() + (int64_t{1} << bits) - 1; }
};

/// The type with this TensorProto.DataType number. An unknown number gives an unsupported type.
const ElementType& element_type(int64_t number);

/// The same, but for an unsupported type it throws unsupported, with the type's name.
const ElementType& supported_type(int64_t number);

int64_t type_number(DType dtype);

}  // namespace nestrnn::internal::onnx
