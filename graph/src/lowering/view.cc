#include "graph/src/lowering/view.h"

#include <algorithm>
#include <ranges>

#include "core/internal/tensor_access.h"

namespace nestrnn::internal::graph {

View View::of(const Tensor& constant) {
  return {constant.dtype(), constant.shape(), constant.strides(), -1, 0, constant};
}

View View::transposed(const Axes& order) const {
  View result = *this;
  for (int axis = 0; axis < rank(); ++axis) {
    result.shape[axis] = shape[static_cast<int>(order[axis])];
    result.strides[axis] = strides[static_cast<int>(order[axis])];
  }
  return result;
}

View View::sliced(int axis, int64_t begin, int64_t count, int64_t step) const {
  View result = *this;
  result.offset += begin * strides[axis];
  result.shape[axis] = count;
  result.strides[axis] *= step;
  return result;
}

View View::broadcast(const Shape& to) const {
  View result = *this;
  result.shape = result.strides = to;
  for (int axis = -to.rank(); axis < 0; ++axis)
    result.strides[axis] = -axis <= rank() && shape[axis] != 1 ? strides[axis] : 0;
  return result;
}

std::optional<View> View::reshaped(const Shape& to) const {
  const std::optional<Strides> found = reshaped_strides(shape, strides, to);
  if (!found) return std::nullopt;
  View result = *this;
  result.shape = to;
  result.strides = *found;
  return result;
}

// Axes of size 1 go first, since their strides mean nothing.
Axes View::memory_order() const {
  Axes order = row_major_order(rank());
  std::ranges::sort(order, {}, [&](int64_t axis) {
    const int at = static_cast<int>(axis);
    return std::tuple(shape[at] > 1, shape[at] > 1 ? -strides[at] : 0, axis);
  });
  return order;
}

bool View::is_dense(const Axes& order) const {
  const Strides expected = dense_layout(dtype, shape, order).strides;
  for (int axis = 0; axis < rank(); ++axis) {
    if (shape[axis] > 1 && strides[axis] != expected[axis]) return false;
  }
  return true;
}

bool View::is_row_major() const { return is_dense(row_major_order(rank())); }

std::vector<int64_t> View::offset_table(int axes) const {
  int64_t count = 1;
  for (int axis = 0; axis < axes; ++axis) count *= shape[axis];
  std::vector<int64_t> table;
  table.reserve(count);
  table.push_back(0);
  for (int axis = axes - 1; axis >= 0; --axis) {
    const size_t inner = table.size();
    for (int64_t i = 1; i < shape[axis]; ++i) {
      for (size_t j = 0; j < inner; ++j) table.push_back(table[j] + i * strides[axis]);
    }
  }
  return table;
}

Axes row_major_order(int rank) {
  Axes order;
  for (int axis = 0; axis < rank; ++axis) order.push_back(axis);
  return order;
}

View dense_layout(DType dtype, const Shape& shape, const Axes& order) {
  View view{dtype, shape, shape};
  int64_t stride = 1;
  for (const int64_t axis : order | std::views::reverse) {
    view.strides[static_cast<int>(axis)] = stride;
    stride *= shape[static_cast<int>(axis)];
  }
  return view;
}

Tensor TensorRef::layout() const {
  return view(TensorAccess::borrow(this, dtype, {}, false, {}), shape, strides);
}

Tensor TensorRef::operator()(const Context& context, int64_t lane) const {
  const std::byte* first = context.at<std::byte>(address) + lane * lane_stride * size_of(dtype);
  return view(TensorAccess::borrow(first, dtype, {}, false, {}), shape, strides);
}

}  // namespace nestrnn::internal::graph
