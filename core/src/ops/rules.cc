#include "core/src/ops/rules.h"

namespace nestrnn::internal {
namespace {

std::string_view name_of(AllowedTypes allowed) {
  switch (allowed) {
    case AllowedTypes::floats: return "float32 or float64";
    case AllowedTypes::numbers: return "float32, float64, int32 or int64";
    case AllowedTypes::booleans: return "bool";
    case AllowedTypes::numbers_or_booleans: return "float32, float64, int32, int64 or bool";
    case AllowedTypes::anything: break;
  }
  return "a tensor";
}

}  // namespace

void fail_dtype(std::string_view op, const Tensor& x, AllowedTypes allowed) {
  fail(ErrorCode::invalid_argument, "{}: expected {}, got {}", op, name_of(allowed), x);
}

Shape broadcast_shapes(std::string_view op, const Shape& a, const Shape& b) {
  const Shape& shorter = a.rank() < b.rank() ? a : b;
  Shape result = a.rank() < b.rank() ? b : a;
  for (int axis = -shorter.rank(); axis < 0; ++axis) {
    if (result[axis] == 1) result[axis] = shorter[axis];
    require(shorter[axis] == 1 || shorter[axis] == result[axis],
            "{}: shapes {} and {} don't broadcast", op, a, b);
  }
  return result;
}

}  // namespace nestrnn::internal
