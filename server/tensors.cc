#include "tensors.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <utility>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "cli/refuse.h"
#include "nestrnn/core/error.h"
#include "nestrnn/core/ops.h"
#include "nestrnn/io/arrays.h"

namespace nestrnn::server {
namespace {

using cli::refuse;
using nlohmann::json;

// In the order of DType.
constexpr auto kDatatypes = std::to_array<std::string_view>(
    {"FP32", "FP64", "FP16", "BF16", "INT32", "INT64", "BOOL", "UINT8", "INT8", "INT16"});

template <class Visit>
decltype(auto) visit_datatype(std::string_view datatype, const Visit& visit) {
  if (datatype == "FP32") return visit(float{});
  if (datatype == "FP64") return visit(double{});
  if (datatype == "INT32") return visit(int32_t{});
  if (datatype == "INT64") return visit(int64_t{});
  if (datatype == "BOOL") return visit(bool{});
  if (datatype == "UINT8") return visit(uint8_t{});
  if (datatype == "INT8") return visit(int8_t{});
  if (datatype == "INT16") return visit(int16_t{});
  refuse(fmt::format(
      "expected FP16, BF16, FP32, FP64, UINT8, INT8, INT16, INT32, INT64 or BOOL, got {:.40}",
      datatype));
}

template <class T>
T value_from(const json& value) {
  bool fits = value.is_boolean();
  if constexpr (std::is_floating_point_v<T>) {
    // The largest float's shortest text is a little above it, and rounds back to it.
    fits = value.is_number() && std::isfinite(static_cast<T>(value.get<double>()));
  } else if constexpr (!std::is_same_v<T, bool>) {
    fits = value.is_number_unsigned()
               ? std::in_range<T>(value.get<uint64_t>())
               : value.is_number_integer() && std::in_range<T>(value.get<int64_t>());
  }
  if (!fits)
    refuse(fmt::format("expected a value of {}, got {:.40}", to_string(dtype_of<T>()),
                       value.dump(-1, ' ', true)));
  return value.get<T>();
}

// The data may be flat, or nested as the shape is.
template <class Visit>
void for_each_value(const json& data, const Visit& visit) {
  if (!data.is_array()) return visit(data);
  for (const json& part : data) for_each_value(part, visit);
}

template <class T>
Tensor from_text(const json& data, const Shape& shape) {
  int64_t count = 0;
  for_each_value(data, [&](const json&) { ++count; });
  if (count != shape.elements())
    refuse(fmt::format("expected {} values for {}, got {}", shape.elements(), to_string(shape),
                       count));
  Tensor tensor = Tensor::empty(shape, dtype_of<T>());
  auto next = tensor.mutable_data<T>().begin();
  for_each_value(data, [&](const json& value) { *next++ = value_from<T>(value); });
  return tensor;
}

template <class T>
Tensor from_binary(std::string_view& binary, int64_t size, const Shape& shape) {
  const int64_t bytes = shape.elements() * size_of(dtype_of<T>());
  if (size != bytes || size > std::ssize(binary)) {
    refuse(fmt::format("expected {} bytes for {}, got a binary_data_size of {}, with {} bytes left",
                       bytes, to_string(shape), size, binary.size()));
  }
  Tensor tensor = Tensor::empty(shape, dtype_of<T>());
  const std::span<T> values = tensor.mutable_data<T>();
  if constexpr (std::is_same_v<T, bool>) {
    std::ranges::copy(binary.substr(0, bytes), values.begin());  // any byte but 0 is true
  } else {
    binary.copy(reinterpret_cast<char*>(values.data()), bytes);
  }
  binary.remove_prefix(bytes);
  return tensor;
}

// float16 and bfloat16 have no C++ type, so their bits are read as int16, and decoded to float32.
float half_from_bits(int16_t signed_bits, DType dtype) {
  const auto bits = static_cast<uint32_t>(static_cast<uint16_t>(signed_bits));
  if (dtype == DType::bfloat16) return std::bit_cast<float>(bits << 16);
  const auto exponent = static_cast<int>(bits >> 10 & 31);
  const auto fraction = static_cast<float>(bits & 1023);
  float size = std::ldexp(exponent > 0 ? 1024 + fraction : 2 * fraction, exponent - 25);
  if (exponent == 31) size = fraction == 0 ? INFINITY : NAN;
  return signed_bits < 0 ? -size : size;
}

Tensor read_halves(const json& input, const json& size, std::string_view& binary,
                   const Shape& shape, DType dtype) {
  if (size.is_null()) {
    Tensor halves = cast(from_text<float>(input.at("data"), shape), dtype);
    if (reduce_any(equal(abs(cast(halves, DType::float32)), HUGE_VAL)).item<bool>())
      refuse("a value is too large for " + to_string(dtype));
    return halves;
  }
  const Tensor bits = from_binary<int16_t>(binary, value_from<int64_t>(size), shape);
  Tensor values = Tensor::empty(shape, DType::float32);
  std::ranges::transform(bits.data<int16_t>(), values.mutable_data<float>().begin(),
                         [&](int16_t half) { return half_from_bits(half, dtype); });
  return cast(values, dtype);
}

}  // namespace

json describe(const std::string& name, DType dtype, const Shape& shape) {
  return {{"name", name},
          {"datatype", kDatatypes.at(static_cast<size_t>(dtype))},
          {"shape", std::vector(shape.begin(), shape.end())}};
}

Tensor read_tensor(const json& input, std::string_view& binary) {
  Shape shape;
  for (const json& size : input.at("shape")) shape.push_back(value_from<int64_t>(size));
  // Otherwise a few bytes could ask for a billion empty steps.
  if (shape.elements() == 0) refuse("expected some values, got the shape " + to_string(shape));
  const json size = input.value("parameters", json::object()).value("binary_data_size", json());
  const auto datatype = input.at("datatype").get<std::string>();
  if (datatype == "FP16" || datatype == "BF16")
    return read_halves(input, size, binary, shape,
                       datatype == "FP16" ? DType::float16 : DType::bfloat16);
  return visit_datatype(datatype, [&]<class T>(T) {
    return size.is_null() ? from_text<T>(input.at("data"), shape)
                          : from_binary<T>(binary, value_from<int64_t>(size), shape);
  });
}

json write_tensor(const std::string& name, const Tensor& tensor, std::string* binary) {
  json output = describe(name, tensor.dtype(), tensor.shape());
  if (tensor.dtype() == DType::float16 || tensor.dtype() == DType::bfloat16) {
    if (binary == nullptr) {
      output["data"] = cast(tensor, DType::float32).to_vector<float>();
    } else {
      // A safetensors file of one array ends with its elements.
      const std::string file = to_safetensors({.arrays = {{"x", tensor}}});
      output["parameters"]["binary_data_size"] = 2 * tensor.size();
      binary->append(file, file.size() - 2 * tensor.size());
    }
    return output;
  }
  visit_datatype(output["datatype"].get<std::string>(), [&]<class T>(T) {
    const std::span<const T> values = tensor.data<T>();
    if (binary == nullptr) {
      output["data"] = std::vector(values.begin(), values.end());
    } else {
      output["parameters"]["binary_data_size"] = values.size_bytes();
      binary->append(reinterpret_cast<const char*>(values.data()), values.size_bytes());
    }
  });
  return output;
}

}  // namespace nestrnn::server
