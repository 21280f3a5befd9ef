#include "io/src/onnx/dtypes/element_types.h"

#include <algorithm>
#include <array>

#include "core/internal/check.h"
#include "io/src/onnx/proto.h"

namespace nestrnn::internal::onnx {
namespace {

using enum ElementType::Kind;

// By TensorProto.DataType.
constexpr auto kTypes = std::to_array<ElementType>({
    {"undefined"},
    {"float32", native, 32, DType::float32},
    {"uint8", unsigned_integer, 8, DType::uint8},
    {"int8", signed_integer, 8, DType::int8},
    {"uint16", unsigned_integer, 16},
    {"int16", signed_integer, 16, DType::int16},
    {"int32", native, 32, DType::int32},
    {"int64", native, 64, DType::int64},
    {"string"},
    {"bool", native, 8, DType::boolean},
    {"float16", half, 16, DType::float16},
    {"float64", native, 64, DType::float64},
    {"uint32", unsigned_integer, 32},
    {"uint64"},
    {"complex64"},
    {"complex128"},
    {"bfloat16", half, 16, DType::bfloat16},
    {"float8e4m3fn"},
    {"float8e4m3fnuz"},
    {"float8e5m2"},
    {"float8e5m2fnuz"},
    {"uint4", unsigned_integer, 4},
    {"int4", signed_integer, 4},
    {"float4e2m1"},
    {"float8e8m0"},
    {"uint2", unsigned_integer, 2},
    {"int2", signed_integer, 2},
    {"float6e2m3"},
    {"float6e3m2"},
});

bool is_known(int64_t number) { return number >= 0 && number < std::ssize(kTypes); }

}  // namespace

const ElementType& element_type(int64_t number) { return kTypes[is_known(number) ? number : 0]; }

const ElementType& supported_type(int64_t number) {
  if (!is_known(number)) fail(ErrorCode::unsupported, "the dtype number {}", number);
  const ElementType& type = kTypes[number];
  if (type.kind == unsupported) fail(ErrorCode::unsupported, "the dtype {}", type.name);
  return type;
}

int64_t type_number(DType dtype) {
  return std::ranges::find(kTypes, dtype, &ElementType::dtype) - kTypes.begin();
}

DType dtype_from(int64_t number) {
  const ElementType& type = supported_type(number);
  if (!type.dtype) fail(ErrorCode::unsupported, "the dtype {} as an input or output", type.name);
  return *type.dtype;
}

}  // namespace nestrnn::internal::onnx
