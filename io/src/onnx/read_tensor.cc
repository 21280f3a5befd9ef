#include <algorithm>
#include <array>
#include <charconv>

#include "core/internal/tensor_access.h"
#include "io/src/onnx/dtypes/element_types.h"
#include "io/src/onnx/external_data.h"
#include "io/src/onnx/proto.h"
#include "io/src/onnx/wire.h"
#include "io/src/other_formats.h"
#include "nestrnn/core/elementwise.h"

namespace nestrnn::internal::onnx {
namespace {

struct Fields {
  std::vector<int64_t> sizes;
  int64_t type = 0;
  std::optional<std::string_view> raw_data;
  std::vector<float> floats;
  std::vector<double> doubles;
  std::vector<int64_t> integers;  // also bools, and the bits of 16-bit floats
  bool is_external = false;
  std::map<std::string_view, std::string_view> external;
};

void add_entry(Message entry, std::map<std::string_view, std::string_view>& entries) {
  std::array<std::string_view, 2> pair;
  while (entry.next()) {
    if (const uint32_t field = entry.field(); field <= 2) {
      pair.at(field - 1) = entry.bytes();
    } else {
      entry.skip();
    }
  }
  entries[pair[0]] = pair[1];
}

Fields read_fields(Message message, std::string& name) {
  Fields fields;
  while (message.next()) {
    switch (message.field()) {
      case 1: message.add_to(fields.sizes); break;
      case 2: fields.type = message.integer(); break;
      case 4: message.add_to(fields.floats); break;
      case 5:
      case 7:
      case 11: message.add_to(fields.integers); break;
      case 8: name = message.bytes(); break;
      case 9: fields.raw_data = message.bytes(); break;
      case 10: message.add_to(fields.doubles); break;
      case 13: add_entry(message.message(), fields.external); break;
      case 14: fields.is_external = message.integer() == 1; break;
      default: message.skip();
    }
  }
  return fields;
}

int64_t number_in(const Fields& fields, std::string_view key, int64_t otherwise) {
  const auto found = fields.external.find(key);
  if (found == fields.external.end()) return otherwise;
  const std::string_view text = found->second;
  int64_t number = -1;
  if (std::from_chars(text.begin(), text.end(), number).ptr != text.end() || number < 0)
    fail(ErrorCode::bad_file, "expected a number as its {}, got '{}'", key, printable(text));
  return number;
}

void check_count(int64_t expected, int64_t count, std::string_view what, const Shape& shape) {
  if (count != expected)
    fail(ErrorCode::bad_file, "expected {} {} for shape {}, got {}", expected, what, shape, count);
}

Tensor read_external(Fields& fields, const StoredType& type, const Shape& shape,
                     TensorSource& source) {
  const std::string_view location = fields.external["location"];
  return with_context(printable(location), [&] {
    InputFile file = open_external_data(source, location);
    source.external_files.insert((source.model.parent_path() / location).string());
    const int64_t bytes = shape.elements() * type.bytes;
    refuse_other_formats_as_data(file, number_in(fields, "offset", 0), bytes);
    check_count(bytes, number_in(fields, "length", bytes), "bytes", shape);
    file.seek(std::min(number_in(fields, "offset", 0), file.size()));
    Tensor tensor = read_elements(file, type, shape, false, source.budget);
    source.digest.add(tensor);
    return tensor;
  });
}

template <class T>
Tensor from_list(const std::vector<T>& values, const Shape& shape) {
  check_count(shape.elements(), std::ssize(values), "values", shape);
  return Tensor::of<T>(values, shape);
}

Tensor read_listed(const Fields& fields, DType dtype, const Shape& shape) {
  if (dtype == DType::float32) return from_list(fields.floats, shape);
  if (dtype == DType::float64) return from_list(fields.doubles, shape);
  const Tensor integers = from_list(fields.integers, shape);
  if (!is_floating(dtype)) return cast(integers, dtype);
  Tensor halves = Tensor::empty(shape, dtype);
  std::ranges::copy(fields.integers, raw<uint16_t>(halves));
  return halves;
}

Tensor read_stored(Fields& fields, const StoredType& type, const Shape& shape,
                   TensorSource& source) {
  if (fields.is_external) return read_external(fields, type, shape, source);
  if (!fields.raw_data) {
    Tensor tensor = read_listed(fields, type.dtype, shape);
    source.budget.spend(byte_size(tensor));
    return tensor;
  }
  check_count(shape.elements() * type.bytes, std::ssize(*fields.raw_data), "bytes", shape);
  InputBytes bytes(*fields.raw_data);
  return read_elements(bytes, type, shape, false, source.budget);
}

// Integers of 2 or 4 bits share a byte, whose low bits come first. They are read as int8.
Tensor read_packed(Fields& fields, const ElementType& type, const Shape& shape,
                   TensorSource& source) {
  const int64_t each = 8 / type.bits;
  const int64_t count = shape.elements();
  const Tensor packed = read_stored(fields, stored_type_of(DType::uint8),
                                    {count / each + (count % each != 0 ? 1 : 0)}, source);
  source.budget.spend(count);
  Tensor tensor = Tensor::empty(shape, DType::int8);
  const int mask = (1 << type.bits) - 1;
  for (int64_t i = 0; i < count; ++i) {
    const int bits = (raw<uint8_t>(packed)[i / each] >> (i % each * type.bits)) & mask;
    raw<int8_t>(tensor)[i] = static_cast<int8_t>(bits > type.highest() ? bits - mask - 1 : bits);
  }
  return tensor;
}

}  // namespace

Tensor read_tensor(Message message, TensorSource& source, std::string& name) {
  Fields fields = read_fields(message, name);
  const ElementType& type = supported_type(fields.type);
  return with_context(fmt::format("tensor '{}'", printable(name)), [&] {
    const Shape shape(fields.sizes);
    if (type.dtype) return read_stored(fields, stored_type_of(*type.dtype), shape, source);
    const StoredType& wide = *find_stored_type(&StoredType::numpy, type.bits == 16 ? "u2" : "u4");
    Tensor tensor = type.bits < 8 ? read_packed(fields, type, shape, source)
                                  : read_stored(fields, wide, shape, source);
    source.widened.emplace_back(tensor, fields.type);
    return tensor;
  });
}

}  // namespace nestrnn::internal::onnx
