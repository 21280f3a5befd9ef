// Ops that give the same elements another shape or order.
#include <bitset>
#include <optional>

#include "core/internal/row_ops.h"
#include "core/internal/tensor_access.h"
#include "core/internal/trace.h"
#include "core/src/ops/rules.h"
#include "nestrnn/core/layout.h"

namespace nestrnn {

using namespace internal;

namespace {

Shape infer_size(const Tensor& x, const Shape& wanted) {
  Shape shape = wanted;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] != -1) continue;
    shape[axis] = 1;
    const int64_t others = with_context("reshape", [&] { return shape.elements(); });
    require(others > 0, "reshape: can't infer a size in the empty shape {}", wanted);
    shape[axis] = x.size() / others;
  }
  require(with_context("reshape", [&] { return shape.elements(); }) == x.size(),
          "reshape: can't give {} the shape {}", x, wanted);
  return shape;
}

Tensor traced_reshape(const Tensor& x, const Shape& shape) {
  return trace_one(
      {
          .name = "reshape",
          .run = [=](Inputs in) { return reshape(in[0], shape); },
          .gradient = [before =
                           x.shape()](const Backward& b) { return reshape(b.gradient(), before); },
          .batch = [=](const Batch& b) { return reshape(b.in[0], shape.with_axis(0, b.size)); },
          .primitive = primitive::Reshape{},
          .result = TensorSpec(shape, x.dtype()),
      },
      {x});
}

// `order` names each axis once, counted from the front.
Tensor traced_transpose(const Tensor& x, const Axes& order, const Shape& shape) {
  Axes inverse = order;
  for (int i = 0; i < order.rank(); ++i) inverse[static_cast<int>(order[i])] = i;
  const auto batch = [=](const Batch& b) {
    Axes shifted{0};
    for (const int64_t axis : order) shifted.push_back(axis + 1);
    return transpose(b.in[0], shifted);
  };
  return trace_one(
      {
          .name = "transpose",
          .run = [=](Inputs in) { return transpose(in[0], order); },
          .gradient = [=](const Backward& b) { return transpose(b.gradient(), inverse); },
          .batch = batch,
          .primitive = primitive::Transpose{order},
          .result = TensorSpec(shape, x.dtype()),
      },
      {x});
}

Tensor traced_broadcast(const Tensor& x, const Shape& shape) {
  return trace_one({
                       .name = "broadcast_to",
                       .run = [=](Inputs in) { return broadcast_to(in[0], shape); },
                       .gradient = [](const Backward& b) { return b.gradient(); },
                       .batch =
                           [=](const Batch& b) {
                             return broadcast_to(b.aligned(shape.rank())[0],
                                                 shape.with_axis(0, b.size));
                           },
                       .primitive = primitive::Broadcast{},
                       .result = TensorSpec(shape, x.dtype()),
                   },
                   {x});
}

}  // namespace

// From the last axis on, new axes are cut from a run of evenly spaced elements, which grows by one
// old axis whenever it is too short.
std::optional<Strides> internal::reshaped_strides(const Shape& old_shape,
                                                  const Strides& old_strides, const Shape& shape) {
  Strides strides = shape;
  int old_axis = old_shape.rank();
  int64_t run = 1;
  int64_t stride = 1;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    while (run % shape[axis] != 0) {
      if (old_shape[--old_axis] == 1) continue;
      if (run == 1) stride = old_strides[old_axis];
      if (old_strides[old_axis] != run * stride) return std::nullopt;
      run *= old_shape[old_axis];
    }
    strides[axis] = stride;
    stride *= shape[axis];
    run /= shape[axis];
  }
  return strides;
}

Tensor reshape(const Tensor& x, const Shape& shape) {
  check_input("reshape", x);
  if (shape == x.shape()) return x;
  const Shape inferred = infer_size(x, shape);
  if (is_traced(x)) return traced_reshape(x, inferred);
  if (x.is_contiguous()) return view(x, inferred, row_major_strides(inferred));
  if (const auto strides = reshaped_strides(x.shape(), x.strides(), inferred))
    return view(x, inferred, *strides);
  return view(x.clone(), inferred, row_major_strides(inferred));
}

Tensor expand_dims(const Tensor& x, int axis) {
  axis = check_axis("expand_dims", x, axis, 1);
  return reshape(x, x.shape().with_axis(axis, 1));
}

Tensor squeeze(const Tensor& x, int axis) {
  axis = check_axis("squeeze", x, axis);
  require(x.shape(axis) == 1, "squeeze: expected size 1 on axis {}, got {}", axis, x);
  return reshape(x, x.shape().without_axis(axis));
}

Tensor transpose(const Tensor& x, const Axes& order) {
  check_input("transpose", x);
  require(order.rank() == 0 || order.rank() == x.rank(),
          "transpose: expected an order of {} axes for {}, got {}", x.rank(), x, order);
  Shape shape;
  Strides strides;
  Axes axes;
  std::bitset<kMaxRank> seen;
  for (int i = 0; i < x.rank(); ++i) {
    const int axis = order.rank() == 0 ? x.rank() - 1 - i : check_axis("transpose", x, order[i]);
    require(!seen[axis], "transpose: the order {} names axis {} twice", order, axis);
    seen.set(axis);
    axes.push_back(axis);
    shape.push_back(x.shape(axis));
    strides.push_back(x.strides()[axis]);
  }
  return is_traced(x) ? traced_transpose(x, axes, shape) : view(x, shape, strides);
}

Tensor internal::swap_axes(const Tensor& x, int a, int b) {
  Axes order;
  for (int axis = 0; axis < x.rank(); ++axis) order.push_back(axis);
  std::swap(order[a], order[b]);
  return transpose(x, order);
}

Tensor internal::expand_to_rank_of(Tensor mask, const Tensor& like) {
  while (mask.rank() < like.rank()) mask = expand_dims(mask, -1);
  return mask;
}

Tensor internal::merge_leading_axes(const Tensor& x) {
  Shape shape = x.shape().without_axis(0);
  shape[0] *= x.shape(0);
  return reshape(x, shape);
}

Tensor broadcast_to(const Tensor& x, const Shape& shape) {
  check_input("broadcast_to", x);
  if (shape == x.shape()) return x;
  require(broadcast_shapes("broadcast_to", x.shape(), shape) == shape,
          "broadcast_to: {} does not broadcast to {}", x, shape);
  if (is_traced(x)) return traced_broadcast(x, shape);
  Strides strides = shape;
  for (int axis = -shape.rank(); axis < 0; ++axis) {
    strides[axis] = -axis <= x.rank() && x.shape(axis) != 1 ? x.strides()[axis] : 0;
  }
  return view(x, shape, strides);
}

}  // namespace nestrnn
