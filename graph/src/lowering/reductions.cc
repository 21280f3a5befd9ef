#include "core/internal/backend.h"
#include "core/internal/tensor_access.h"
#include "core/internal/vector_reduce.h"
#include "graph/src/lowering/lower.h"
#include "nestrnn/core/math.h"

namespace nestrnn::internal::graph {
namespace {

// Splits x's memory into [outer, reduced, inner]. Empty unless the reduced axes are adjacent in
// memory and in their logical order, which a sum needs to add in the same order as the eager op.
std::optional<AxisSplit> split_in_memory(const View& x, const primitive::Reduce& op) {
  const Axes order = x.memory_order();
  if (!x.is_dense(order)) return std::nullopt;
  AxisSplit split{1, 1, 1};
  int64_t previous = -1;
  for (const int64_t axis : order) {
    const int64_t size = x.shape[static_cast<int>(axis)];
    if (size == 1) continue;
    if (axis < op.first || axis > op.last) {
      (previous < 0 ? split.outer : split.inner) *= size;
      continue;
    }
    if (split.inner > 1 || axis < previous) return std::nullopt;
    split.size *= size;
    previous = axis;
  }
  return split;
}

// A dense view with all its lanes, on one axis.
TensorRef flat(Builder& builder, const View& view) {
  return {builder.address(view), view.dtype, {view.size() * builder.lanes()}, {1}, 0};
}

// One pass of the back end's kernel over row-major memory, in which the lanes count as values.
View pool(Builder& builder, const View& x, const Shape& image, const Windows& windows,
          const Shape& shape) {
  View out = builder.allocate(x.dtype, shape);
  const auto as_image = [&](const View& view, const Shape& sizes) {
    return TensorRef{builder.address(view), view.dtype, sizes, row_major_strides(sizes), 0};
  };
  const Shape pooled{image[0], image[1], windows[0].outputs, windows[1].outputs};
  builder.emit(
      kernel_name("max pool", out), 300 + static_cast<double>(image.elements()) / 2,
      [from = as_image(x, image), to = as_image(out, pooled), windows](const Context& context) {
        cpu_backend().max_pool(from(context), windows, to(context));
      });
  return out;
}

}  // namespace

View lower(const primitive::Reduce& op, const Site& site) {
  Builder& builder = site.builder;
  const View x = split_in_memory(site[0], op) ? site[0] : row_major(builder, site[0]);
  AxisSplit split = split_in_memory(x, op).value_or(AxisSplit());
  split.inner *= builder.lanes();
  View out = builder.allocate(site.dtype(), site.shape(), x.memory_order());
  const auto cycles =
      static_cast<double>(split.outer * (20 + split.size * ceil_div(split.inner, 8)));
  // Making tensors for the back end would take longer than a small reduction does.
  if (x.dtype == DType::float32 && op.op != ReduceOp::argmax) {
    builder.emit(
        kernel_name("reduce", x), 30 + cycles,
        [op, split, from = builder.address(x), to = builder.address(out)](const Context& context) {
          vector_reduce(op.op, context.at(from), split, context.at(to));
        });
    return out;
  }
  builder.emit(
      kernel_name("reduce", x), 150 + cycles,
      [op, split, from = flat(builder, x), to = flat(builder, out)](const Context& context) {
        cpu_backend().reduce(op.op, from(context), split, to(context));
      });
  return out;
}

View lower(const primitive::CumSum& op, const Site& site) {
  Builder& builder = site.builder;
  const View x = row_major(builder, site[0]);
  AxisSplit split = split_at(x.shape, op.axis);
  split.inner *= builder.lanes();
  View out = builder.allocate(site.dtype(), site.shape());
  const int64_t cycles = 150 + split.outer * split.size * (4 + ceil_div(split.inner, 4));
  builder.emit(kernel_name("cumsum", out), static_cast<double>(cycles),
               [split, from = flat(builder, x), to = flat(builder, out)](const Context& context) {
                 cpu_backend().cumsum(from(context), split, to(context));
               });
  return out;
}

View lower(const primitive::TopK& /*op*/, const Site& site) {
  Builder& builder = site.builder;
  const View x = to_rows(builder, site[0]);
  const View indices = builder.allocate(DType::int64, site.shape());
  const auto as_rows = [&](const View& view) {
    const Shape shape{view.shape.without_axis(-1).elements() * builder.lanes(), view.shape[-1]};
    return TensorRef{builder.address(view), view.dtype, shape, row_major_strides(shape), 0};
  };
  builder.emit(kernel_name("top k", indices),
               150 + 4.0 * static_cast<double>(x.size() * builder.lanes()),
               [from = as_rows(x), to = as_rows(indices)](const Context& context) {
                 cpu_backend().top_k(from(context), to(context));
               });
  return from_rows(builder, indices, site.shape());
}

// A tile is pooled one axis at a time, with the later axes and the lanes flattened into a row.
View lower(const primitive::MaxPool& op, const Site& site) {
  Builder& builder = site.builder;
  View x = row_major(builder, site[0]);
  if (builder.lanes() == 1) return pool(builder, x, x.shape, op.windows, site.shape());
  for (const int axis : {2, 3}) {
    const WindowAxis& window = op.windows[axis - 2];
    if (window.taps == 1 && window.stride == 1 && window.before == 0 &&
        window.outputs == x.shape[axis])
      continue;
    const auto [outer, size, inner] = split_at(x.shape, axis);
    const int64_t width = inner * builder.lanes();
    Shape shape = x.shape;
    shape[axis] = window.outputs;
    x = pool(builder, x, {1, outer, size, width}, {window, {.outputs = width}}, shape);
  }
  return x;
}

}  // namespace nestrnn::internal::graph
