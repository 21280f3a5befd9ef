#include "core/internal/nan.h"

#include <cstring>
#include <limits>

namespace nestrnn::internal {
namespace {

// Without its sign, a NaN's bits are above those of infinity. The loop has no early exit, so that
// it vectorises.
template <class Bits>
bool any_above(Bits infinity, const std::byte* data, int64_t count) {
  Bits signs = 0;
  for (int64_t i = 0; i < count; ++i) {
    Bits bits = 0;
    std::memcpy(&bits, data + i * sizeof(Bits), sizeof(Bits));
    signs |= static_cast<Bits>(infinity - (bits & std::numeric_limits<Bits>::max()));
  }
  return signs < 0;
}

}  // namespace

bool has_nan(const std::byte* data, int64_t count, DType dtype) {
  switch (dtype) {
    case DType::float32: return any_above<int32_t>(0x7f800000, data, count);
    case DType::float64: return any_above<int64_t>(0x7ff0000000000000, data, count);
    case DType::float16: return any_above<int16_t>(0x7c00, data, count);
    case DType::bfloat16: return any_above<int16_t>(0x7f80, data, count);
    default: return false;
  }
}

}  // namespace nestrnn::internal
