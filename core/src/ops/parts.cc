// Ops that take a tensor apart along an axis, and put one together.
#include "core/internal/backend.h"
#include "core/internal/row_ops.h"
#include "core/internal/tensor_access.h"
#include "core/internal/trace.h"
#include "core/src/ops/rules.h"
#include "nestrnn/core/ops.h"

namespace nestrnn {

using namespace internal;

namespace {

int64_t slice_size(int64_t first, int64_t stop, int64_t step) {
  return first == stop ? 0 : (stop - first - 1) / step + 1;
}

Tensor traced_slice(const Tensor& x, int axis, int64_t first, int64_t stop, int64_t step) {
  Shape shape = x.shape();
  shape[axis] = slice_size(first, stop, step);
  const auto gradient = [=](const Backward& b) {
    const Tensor& g = b.gradient();
    b.sparse_gradients.push_back(
        {axis, arange(g.shape(axis), DType::int64, g.device()) * step + first, g});
    return Results();
  };
  return trace_one(
      {
          .name = "slice",
          .run = [=](Inputs in) { return slice(in[0], axis, first, stop, step); },
          .gradient = gradient,
          .batch = [=](const Batch& b) { return slice(b.in[0], axis + 1, first, stop, step); },
          .primitive = primitive::Slice{axis, first, shape[axis] > 1 ? step : 1},
          .result = TensorSpec(shape, x.dtype()),
      },
      {x});
}

// One tape record serves all the parts, so that the backward pass is linear in their number.
Results traced_split(const Tensor& x, const std::vector<int64_t>& sizes, int axis) {
  const auto expand = [&](Inputs in) {
    Results parts;
    for (int64_t begin = 0; const int64_t size : sizes) {
      parts.push_back(slice(in[0], axis, begin, begin + size));
      begin += size;
    }
    return parts;
  };
  return trace({
                   .name = "split",
                   .run = [=](Inputs in) { return split(in[0], sizes, axis); },
                   .gradient = [=](const Backward& b) { return concat(b.gradients, axis); },
                   .batch = [=](const Batch& b) { return split(b.in[0], sizes, axis + 1); },
                   .expand = expand,
               },
               {&x, 1});
}

Results traced_unstack(const Tensor& x, int axis) {
  const auto expand = [=](Inputs in) {
    Results parts;
    for (int64_t i = 0; i < in[0].shape(axis); ++i) parts.push_back(index_along(in[0], axis, i));
    return parts;
  };
  return trace({
                   .name = "unstack",
                   .run = [=](Inputs in) { return unstack(in[0], axis); },
                   .gradient = [=](const Backward& b) { return stack(b.gradients, axis); },
                   .batch = [=](const Batch& b) { return unstack(b.in[0], axis + 1); },
                   .expand = expand,
               },
               {&x, 1});
}

Tensor traced_concat(Inputs parts, int axis, const Shape& shape) {
  std::vector<int64_t> sizes;
  for (const Tensor& part : parts) sizes.push_back(part.shape(axis));
  return trace({
                   .name = "concat",
                   .run = [=](Inputs in) { return concat(in, axis); },
                   .gradient = [=](const Backward& b) { return split(b.gradient(), sizes, axis); },
                   .batch = [=](const Batch& b) { return concat(b.all(), axis + 1); },
                   .primitive = primitive::Concat{axis},
                   .result = TensorSpec(shape, parts[0].dtype()),
               },
               parts)[0];
}

Tensor traced_stack(Inputs parts, int axis) {
  const auto expand = [=](Inputs in) {
    std::vector<Tensor> slices;
    for (const Tensor& part : in) slices.push_back(expand_dims(part, axis));
    return concat(slices, axis);
  };
  return trace({
                   .name = "stack",
                   .run = [=](Inputs in) { return stack(in, axis); },
                   .gradient = [=](const Backward& b) { return unstack(b.gradient(), axis); },
                   .batch = [=](const Batch& b) { return stack(b.all(), axis + 1); },
                   .expand = expand,
               },
               parts)[0];
}

}  // namespace

Tensor internal::index_along(const Tensor& x, int axis, int64_t index) {
  if (is_traced(x)) return squeeze(slice(x, axis, index, index + 1), axis);
  return view(x, x.shape().without_axis(axis), x.strides().without_axis(axis),
              index * x.strides()[axis]);
}

Tensor slice(const Tensor& x, int axis, int64_t begin, int64_t end, int64_t step) {
  axis = check_axis("slice", x, axis);
  const int64_t size = x.shape(axis);
  const int64_t first = begin < 0 ? begin + size : begin;
  const int64_t stop = end < 0 ? end + size : end;
  require(0 <= first && first <= stop && stop <= size,
          "slice: {} to {} is no range on axis {} of {}", begin, end, axis, x);
  require(step > 0, "slice: expected a positive step, got {}", step);
  if (is_traced(x)) return traced_slice(x, axis, first, stop, step);
  return narrow(x, axis, first, slice_size(first, stop, step), step);
}

std::vector<Tensor> split(const Tensor& x, const std::vector<int64_t>& sizes, int axis) {
  axis = check_axis("split", x, axis);
  int64_t begin = 0;
  for (const int64_t size : sizes) {
    require(0 <= size && size <= x.shape(axis) - begin,
            "split: a part of size {} at {} does not fit on axis {} of {}", size, begin, axis, x);
    begin += size;
  }
  require(begin == x.shape(axis),
          "split: expected sizes that add up to {} for axis {} of {}, got {}", x.shape(axis), axis,
          x, begin);
  if (is_traced(x)) return traced_split(x, sizes, axis);
  std::vector<Tensor> parts;
  parts.reserve(sizes.size());
  for (int64_t at = 0; const int64_t size : sizes)
    parts.push_back(narrow(x, axis, std::exchange(at, at + size), size));
  return parts;
}

void detail::split_evenly(const Tensor& x, int axis, std::span<Tensor> parts) {
  axis = check_axis("split", x, axis);
  const int64_t count = std::ssize(parts);
  const int64_t size = x.shape(axis) / count;
  require(size * count == x.shape(axis), "split: axis {} of {} has no {} equal parts", axis, x,
          count);
  if (is_traced(x)) {
    std::ranges::move(traced_split(x, std::vector(count, size), axis), parts.begin());
    return;
  }
  for (int64_t i = 0; i < count; ++i) parts[i] = narrow(x, axis, i * size, size);
}

std::vector<Tensor> unstack(const Tensor& x, int axis) {
  axis = check_axis("unstack", x, axis);
  if (is_traced(x)) return traced_unstack(x, axis);
  std::vector<Tensor> parts;
  parts.reserve(x.shape(axis));
  for (int64_t i = 0; i < x.shape(axis); ++i) parts.push_back(index_along(x, axis, i));
  return parts;
}

Tensor concat(std::span<const Tensor> parts, int axis) {
  require(!parts.empty(), "concat: expected at least one tensor, got none");
  axis = check_axis("concat", parts[0], axis);
  Shape shape = parts[0].shape();
  int64_t total = 0;
  for (const Tensor& part : parts) {
    check_same_dtype_and_device("concat", parts[0], part);
    if (part.rank() == shape.rank()) shape[axis] = part.shape(axis);
    require(part.shape() == shape,
            "concat: expected shapes that differ on axis {} alone, got {} and {}", axis, parts[0],
            part);
    require(!__builtin_add_overflow(total, shape[axis], &total), "concat: too many elements");
  }
  shape[axis] = total;
  if (any_traced(parts)) return traced_concat(parts, axis, shape);
  Tensor out = Tensor::empty(shape, parts[0].dtype(), parts[0].device());
  int64_t begin = 0;
  for (const Tensor& part : parts) {
    if (part.size() > 0) backend_of(out).copy(part, narrow(out, axis, begin, part.shape(axis)));
    begin += part.shape(axis);
  }
  return out;
}

Tensor stack(std::span<const Tensor> parts, int axis) {
  require(!parts.empty(), "stack: expected at least one tensor, got none");
  const Tensor& first = parts[0];
  axis = check_axis("stack", first, axis, 1);
  for (const Tensor& part : parts) {
    check_same_dtype_and_device("stack", first, part);
    require(part.shape() == first.shape(), "stack: expected one shape, got {} and {}", first, part);
  }
  if (any_traced(parts)) return traced_stack(parts, axis);
  const int64_t count = std::ssize(parts);
  Tensor out = Tensor::empty(first.shape().with_axis(axis, count), first.dtype(), first.device());
  if (out.size() == 0) return out;
  for (int64_t i = 0; i < count; ++i) backend_of(out).copy(parts[i], index_along(out, axis, i));
  return out;
}

Tensor tile(const Tensor& x, const Shape& multiples) {
  check_input("tile", x);
  require(multiples.rank() == x.rank(), "tile: expected a multiple for each axis of {}, got {}", x,
          multiples);
  Tensor result = x;
  for (int axis = 0; axis < x.rank(); ++axis) {
    require(multiples[axis] >= 0, "tile: expected multiples of 0 or more, got {}", multiples);
    if (multiples[axis] == 1) continue;
    Shape shape = result.shape();
    const auto [outer, size, inner] = split_at(shape, axis);
    const Tensor repeated = broadcast_to(reshape(result, {outer, 1, size, inner}),
                                         {outer, multiples[axis], size, inner});
    shape[axis] *= multiples[axis];
    result = reshape(repeated.contiguous(), shape);
  }
  return result;
}

}  // namespace nestrnn
