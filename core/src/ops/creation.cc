#include "nestrnn/core/creation.h"

#include <bit>
#include <numeric>

#include "core/internal/backend.h"
#include "core/src/ops/rules.h"
#include "nestrnn/core/elementwise.h"

namespace nestrnn {

using namespace internal;

namespace {

bool holds(DType dtype, int64_t integer) {
  switch (dtype) {
    case DType::boolean: return integer == 0 || integer == 1;
    case DType::uint8: return std::in_range<uint8_t>(integer);
    case DType::int8: return std::in_range<int8_t>(integer);
    case DType::int16: return std::in_range<int16_t>(integer);
    case DType::int32: return std::in_range<int32_t>(integer);
    default: return true;
  }
}

int64_t exact_integer(Scalar value, DType dtype) {
  const int64_t integer = value.is_integer() ? value.integer() : convert<int64_t>(value.real());
  const bool whole =
      value.is_integer() || (static_cast<double>(integer) == value.real() && value.real() < 0x1p63);
  require(whole && holds(dtype, integer), "the number {} does not fit in {}", value.real(), dtype);
  return integer;
}

uint64_t bits_of(Scalar value, DType dtype) {
  if (dtype == DType::float32) return std::bit_cast<uint32_t>(static_cast<float>(value.real()));
  if (dtype == DType::float64) return std::bit_cast<uint64_t>(value.real());
  return static_cast<uint64_t>(exact_integer(value, dtype));
}

}  // namespace

Tensor full(const Shape& shape, Scalar value, DType dtype, Device device) {
  if (dtype == DType::float16 || dtype == DType::bfloat16)
    return cast(full(shape, value, DType::float32, device), dtype);
  const uint64_t bits = bits_of(value, dtype);
  Tensor out = Tensor::empty(shape, dtype, device);
  if (out.size() > 0) backend_of(out).fill(bits, out);
  return out;
}

Tensor zeros(const Shape& shape, DType dtype, Device device) {
  return full(shape, 0, dtype, device);
}

Tensor full_like(const Tensor& like, Scalar value) {
  check_input("full_like", like);
  return full(like.shape(), value, like.dtype(), like.device());
}

Tensor zeros_like(const Tensor& like) {
  check_input("zeros_like", like);
  return full_like(like, 0);
}

Tensor arange(int64_t count, DType dtype, Device device) {
  require(count >= 0, "arange: expected a count of 0 or more, got {}", count);
  Tensor counted = Tensor::empty({count}, DType::int64);
  const std::span<int64_t> values = counted.mutable_data<int64_t>();
  std::iota(values.begin(), values.end(), 0);
  return cast(counted, dtype).to(device);
}

}  // namespace nestrnn
