// Ops that move whole rows.
#include <algorithm>
#include <functional>

#include "core/internal/backend.h"
#include "core/internal/row_ops.h"
#include "core/internal/trace.h"
#include "core/src/ops/rules.h"
#include "nestrnn/core/ops.h"

namespace nestrnn {

using namespace internal;

namespace {

// The tensors themselves if all are contiguous, else copies that live in `storage`.
std::span<const Tensor> all_contiguous(std::span<const Tensor> tensors,
                                       std::vector<Tensor>& storage) {
  const auto is_ready = [](const Tensor& x) { return !x.defined() || x.is_contiguous(); };
  if (std::ranges::all_of(tensors, is_ready)) return tensors;
  for (const Tensor& x : tensors) storage.push_back(is_ready(x) ? x : x.contiguous());
  return storage;
}

// Allocates each result by `shape_of`, and has `run` fill them all.
template <class ShapeOf, class Run>
void for_leaves(std::span<const Tensor> in, std::span<Tensor> out, const ShapeOf& shape_of,
                const Run& run) {
  if (in.empty()) return;
  for (size_t i = 0; i < in.size(); ++i) {
    out[i] = Tensor::empty(shape_of(in[i].shape()), in[i].dtype(), in[i].device());
  }
  std::vector<Tensor> copies;
  run(backend_of(in[0]), Leaves{all_contiguous(in, copies), out});
}

// Traced leaves go one by one, through ops that have rules. Returns false, and does nothing, if no
// operand is traced.
template <class Apply>
bool trace_each(const Tensor& selector, Inputs in, Inputs other, std::span<Tensor> out,
                const Apply& apply) {
  if (!is_traced(selector) && !any_traced(in) && !any_traced(other)) return false;
  for (size_t i = 0; i < in.size(); ++i) out[i] = apply(in[i], i);
  return true;
}

// Moves the `count` axes from `from` on, so that they start at `to`.
Tensor move_axes(const Tensor& x, int from, int count, int to) {
  Axes order;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (axis < from || axis >= from + count) order.push_back(axis);
  }
  for (int i = 0; i < count; ++i) order = order.with_axis(to + i, from + i);
  return transpose(x, order);
}

Tensor batch_gather(const Batch& b, int axis) {
  const Tensor& x = b.in[0];
  const Tensor& indices = b.in[1];
  if (!b.batched[1]) return gather(x, indices, axis + 1);
  if (!b.batched[0]) return move_axes(gather(x, indices, axis), axis, 1, 0);
  // Index i of example n becomes row i * N + n, so an index that is out of range stays out of
  // range.
  Shape column = indices.shape();
  std::fill(column.begin() + 1, column.end(), 1);
  const Tensor examples = reshape(arange(b.size, DType::int64, x.device()), column);
  const Tensor rows = clip(cast(indices, DType::int64), -1, x.shape(axis + 1)) * b.size + examples;
  const Tensor gathered = gather(merge_leading_axes(move_axes(x, axis + 1, 1, 0)), rows);
  return move_axes(gathered, 1, indices.rank() - 1, axis + 1);
}

Shape gathered_shape(const Shape& x, const Shape& indices, int axis) {
  Shape shape = x.without_axis(axis);
  for (int i = 0; i < indices.rank(); ++i) shape = shape.with_axis(axis + i, indices[i]);
  return shape;
}

Tensor traced_gather(const Tensor& x, const Tensor& indices, int axis) {
  const auto gradient = [=](const Backward& b) {
    b.sparse_gradients.push_back({axis, b.in[1], b.gradient()});
    return Results();
  };
  return trace_one(
      {
          .name = "gather",
          .run = [=](Inputs in) { return gather(in[0], in[1], axis); },
          .gradient = gradient,
          .keeps = Keeps::inputs,
          .batch = [=](const Batch& b) { return batch_gather(b, axis); },
          .primitive = primitive::Gather{axis},
          .result = TensorSpec(gathered_shape(x.shape(), indices.shape(), axis), x.dtype()),
      },
      {x, indices});
}

Tensor traced_scatter_add(const Tensor& values, const Tensor& indices, int axis,
                          const Shape& shape) {
  Op op{
      .name = "the gradient of gather",
      .run = [=](Inputs in) { return scatter_add(in[0], in[1], axis, shape); },
      .gradient = [=](const Backward& b) { return gather(b.gradient(), b.in[1], axis); },
      .keeps = Keeps::inputs,
  };
  if (!is_batched(indices)) {
    op.batch = [=](const Batch& b) {
      return scatter_add(b.in[0], b.in[1], axis + 1, shape.with_axis(0, b.size));
    };
  }
  return trace_one(op, {values, indices});
}

// The rows of all examples make one batch.
Tensor batch_reverse(const Batch& b) {
  const Tensor steps = move_axes(b.all(0), 0, 1, 1);
  Shape merged = steps.shape().without_axis(1);
  merged[1] *= b.size;
  const Tensor reversed = reverse_sequence(reshape(steps, merged), merge_leading_axes(b.all(1)));
  return move_axes(reshape(reversed, steps.shape()), 1, 1, 0);
}

Tensor traced_reverse(const Tensor& x, const Tensor& lengths) {
  return trace_one(
      {
          .name = "reverse_sequence",
          .run = [](Inputs in) { return reverse_sequence(in[0], in[1]); },
          .gradient = [](const Backward& b) { return reverse_sequence(b.gradient(), b.in[1]); },
          .keeps = Keeps::inputs,
          .batch = batch_reverse,
      },
      {x, lengths});
}

}  // namespace

void internal::select_rows(const Tensor& condition, std::span<const Tensor> in,
                           std::span<const Tensor> other, std::span<Tensor> out) {
  const auto select = [&](const Tensor& x, size_t i) {
    const Tensor rows = expand_to_rank_of(condition, x);
    return other[i].defined() ? where(rows, x, other[i]) : where(rows, x, 0);
  };
  if (trace_each(condition, in, other, out, select)) return;
  for_leaves(in, out, std::identity{}, [&](const Backend& backend, Leaves leaves) {
    std::vector<Tensor> copies;
    backend.select_rows(condition.contiguous(), leaves, all_contiguous(other, copies));
  });
}

void internal::gather_along(const Tensor& indices, int axis, std::span<const Tensor> in,
                            std::span<Tensor> out) {
  if (trace_each(indices, in, {}, out,
                 [&](const Tensor& x, size_t) { return traced_gather(x, indices, axis); }))
    return;
  const auto shape_of = [&](const Shape& x) { return gathered_shape(x, indices.shape(), axis); };
  for_leaves(in, out, shape_of, [&](const Backend& backend, Leaves leaves) {
    backend.gather(indices.contiguous(), axis, leaves);
  });
}

Tensor internal::scatter_add(const Tensor& values, const Tensor& indices, int axis,
                             const Shape& shape) {
  if (is_traced(values) || is_traced(indices))
    return traced_scatter_add(values, indices, axis, shape);
  if (size_of(values.dtype()) == 2)
    return cast(scatter_add(cast(values, DType::float32), indices, axis, shape), values.dtype());
  Tensor out = zeros(shape, values.dtype(), values.device());
  if (values.size() > 0 && out.size() > 0)
    backend_of(out).scatter_add(values.contiguous(), indices.contiguous(), split_at(shape, axis),
                                out);
  return out;
}

void internal::swap_leading_axes(std::span<const Tensor> in, std::span<Tensor> out) {
  if (trace_each({}, in, {}, out,
                 [](const Tensor& x, size_t) { return swap_axes(x, 0, 1).contiguous(); }))
    return;
  const auto shape_of = [](Shape shape) {
    std::swap(shape[0], shape[1]);
    return shape;
  };
  for_leaves(in, out, shape_of,
             [](const Backend& backend, Leaves leaves) { backend.swap_leading_axes(leaves); });
}

void internal::reverse_steps(const Tensor& lengths, std::span<const Tensor> in,
                             std::span<Tensor> out) {
  if (trace_each(lengths, in, {}, out,
                 [&](const Tensor& x, size_t) { return traced_reverse(x, lengths); }))
    return;
  for_leaves(in, out, std::identity{}, [&](const Backend& backend, Leaves leaves) {
    backend.reverse_sequence(lengths.contiguous(), leaves);
  });
}

void internal::check_lengths(const Tensor& lengths, int64_t batch) {
  require(lengths.defined() && is_integer(lengths.dtype()) && lengths.rank() == 1 &&
              lengths.size() == batch,
          "lengths: expected int32[{}] or int64[{}], one for each row, got {}", batch, batch,
          lengths);
}

void internal::check_length(int64_t length, int64_t row, int64_t steps) {
  require(0 <= length && length <= steps, "lengths[{}]: expected 0 to {} (the steps), got {}", row,
          steps, length);
}

Tensor gather(const Tensor& x, const Tensor& indices, int axis) {
  axis = check_axis("gather", x, axis);
  require(indices.defined() && is_integer(indices.dtype()),
          "gather: expected int32 or int64 indices, got {}", indices);
  check_same_device("gather", x, indices);
  Tensor out;
  with_context("gather", [&] { gather_along(indices, axis, {&x, 1}, {&out, 1}); });
  return out;
}

Tensor reverse_sequence(const Tensor& x, const Tensor& lengths,
                        const ReverseSequenceOptions& options) {
  constexpr std::string_view kName = "reverse_sequence";
  const int time = check_axis(kName, x, options.time_axis);
  const int batch = check_axis(kName, x, options.batch_axis);
  require(time != batch, "{}: time and batch are both axis {}", kName, time);
  with_context(kName, [&] { check_lengths(lengths, x.shape(batch)); });
  check_same_device(kName, x, lengths);

  // Two exchanges bring time to axis 0 and the batch to axis 1; the first may move the batch.
  const int moved_batch = batch == 0 ? time : batch;
  const Tensor steps = swap_axes(swap_axes(x, 0, time), 1, moved_batch);
  Tensor out;
  with_context(kName, [&] { reverse_steps(lengths, {&steps, 1}, {&out, 1}); });
  return swap_axes(swap_axes(out, 1, moved_batch), 0, time);
}

}  // namespace nestrnn
