#include "core/src/ops/rules.h"

namespace nestrnn::internal {
namespace {

std::string_view name_of(Takes takes) {
  switch (takes) {
    case Takes::floats: return "float32 or float64";
    case Takes::numbers: return "float32, float64, int32 or int64";
    case Takes::booleans: return "bool";
    case Takes::numbers_or_booleans: return "float32, float64, int32, int64 or bool";
    case Takes::anything: break;
  }
  return "a tensor";
}

}  // namespace

void fail_dtype(std::string_view op, const Tensor& x, Takes takes) {
  fail(ErrorCode::invalid_argument, "{}: expected {}, got {}", op, name_of(takes), x);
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
