#include "io/src/elements.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <utility>

#include "core/internal/check.h"
#include "core/internal/tensor_access.h"

namespace nestrnn::internal {
namespace {

static_assert(std::endian::native == std::endian::little);

// Types that are read without widening come first, so that stored_type_of finds them.
constexpr auto kStoredTypes = std::to_array<StoredType>({
    {"f4", "F32", 4, DType::float32},
    {"f8", "F64", 8, DType::float64},
    {"f2", "F16", 2, DType::float16},
    {"", "BF16", 2, DType::bfloat16},
    {"i4", "I32", 4, DType::int32},
    {"i8", "I64", 8, DType::int64},
    {"b1", "BOOL", 1, DType::boolean},
    {"i1", "I8", 1, DType::int8},
    {"u1", "U8", 1, DType::uint8},
    {"i2", "I16", 2, DType::int16},
    {"u2", "U16", 2, DType::int32},
    {"u4", "U32", 4, DType::int64},
    {"u8", "U64", 8, DType::int64},
});

// Widens in place. It goes backwards, so that wide elements overwrite nothing still to be read.
template <class Stored, class Held>
void widen(const Tensor& tensor) {
  for (int64_t i = tensor.size() - 1; i >= 0; --i) {
    Stored value{};
    std::memcpy(&value, raw(tensor) + i * sizeof(Stored), sizeof(Stored));
    if constexpr (std::is_same_v<Stored, uint64_t>) {
      if (!std::in_range<Held>(value))
        fail(ErrorCode::unsupported, "{} does not fit in int64", value);
    }
    raw<Held>(tensor)[i] = static_cast<Held>(+value);
  }
}

}  // namespace

const StoredType* find_stored_type(std::string_view StoredType::* format, std::string_view name) {
  const auto* found = std::ranges::find(kStoredTypes, name, format);
  return name.empty() || found == kStoredTypes.end() ? nullptr : found;
}

const StoredType& stored_type_of(DType dtype) {
  return *std::ranges::find(kStoredTypes, dtype, &StoredType::dtype);
}

void ReadBudget::spend(int64_t bytes) {
  if (bytes > std::max<int64_t>(limits_.max_bytes, 0) - spent_) {
    fail(ErrorCode::limit_exceeded, "the arrays take more than the limit of {} bytes (max_bytes)",
         limits_.max_bytes);
  }
  spent_ += bytes;
}

void ReadBudget::count_one() {
  Deadline::check();
  check_count(++count_);
}

void ReadBudget::check_count(uint64_t count) const {
  if (std::cmp_greater(count, limits_.max_tensors))
    fail(ErrorCode::limit_exceeded, "it has more than the limit of {} items (max_tensors)",
         limits_.max_tensors);
}

void ReadBudget::check_header(uint64_t bytes) const {
  if (std::cmp_greater(bytes, limits_.max_header_bytes)) {
    fail(ErrorCode::limit_exceeded,
         "expected a header of at most {} bytes (max_header_bytes), got {}",
         limits_.max_header_bytes, bytes);
  }
}

Tensor read_elements(ByteSource& source, const StoredType& type, const Shape& shape,
                     bool big_endian, ReadBudget& budget) {
  const int64_t bytes = shape.elements() * type.bytes;
  source.expect(bytes, fmt::format("data for shape {}", shape));
  // Small integers count as 4 bytes, since they are widened later.
  budget.spend(shape.elements() * (is_small_integer(type.dtype) ? 4 : size_of(type.dtype)));
  Tensor tensor = Tensor::empty(shape, type.dtype);
  std::byte* data = raw(tensor);
  source.read(data, bytes);
  for (int64_t at = 0; big_endian && at < bytes; at += type.bytes) {
    std::reverse(data + at, data + at + type.bytes);
  }
  if (type.numpy == "b1") widen<uint8_t, bool>(tensor);  // any byte but 0 is true
  if (type.numpy == "u2") widen<uint16_t, int32_t>(tensor);
  if (type.numpy == "u4") widen<uint32_t, int64_t>(tensor);
  if (type.numpy == "u8") widen<uint64_t, int64_t>(tensor);
  return tensor;
}

std::string_view bytes_of(const Tensor& tensor) {
  return {raw<char>(tensor), static_cast<size_t>(byte_size(tensor))};
}

}  // namespace nestrnn::internal
