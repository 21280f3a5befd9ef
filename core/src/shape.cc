#include "nestrnn/core/shape.h"

#include <algorithm>

#include "core/internal/check.h"

namespace nestrnn {

using internal::fail;
using internal::require;

int64_t Shape::elements() const {
  // Small enough that counts of bytes can't overflow. Sizes of 0 count as 1 against this limit,
  // which keeps the strides of an empty tensor in range too.
  constexpr int64_t kMaxElements = int64_t{1} << 59;
  int64_t product = 1;
  bool empty = false;
  for (const int64_t size : *this) {
    require(size >= 0, "shape {} has a negative size", *this);
    empty = empty || size == 0;
    const bool overflows = __builtin_mul_overflow(product, std::max<int64_t>(size, 1), &product);
    require(!overflows && product <= kMaxElements, "shape {} has too many elements", *this);
  }
  return empty ? 0 : product;
}

Shape Shape::with_axis(int axis, int64_t size) const {
  Shape result = *this;
  result.push_back(size);
  int64_t* sizes = result.sizes_.data();
  std::rotate(sizes + result.position(axis), sizes + rank_, sizes + rank_ + 1);
  return result;
}

Shape Shape::without_axis(int axis) const {
  const size_t dropped = position(axis);
  Shape result;
  for (size_t i = 0; i < static_cast<size_t>(rank_); ++i) {
    if (i != dropped) result.push_back(sizes_[i]);
  }
  return result;
}

void Shape::fail_axis(int axis) const {
  fail(ErrorCode::invalid_argument, "shape {} has no axis {}", *this, axis);
}

void Shape::fail_rank() {
  fail(ErrorCode::limit_exceeded, "a tensor has at most {} axes", kMaxRank);
}

std::string to_string(const Shape& shape) {
  std::string text = "[";
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (axis > 0) text += ',';
    text += std::to_string(shape[axis]);
  }
  return text + "]";
}

}  // namespace nestrnn
