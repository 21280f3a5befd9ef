// Ops that move whole rows.
#include <algorithm>
#include <functional>

#include "core/internal/backend.h"
#include "core/internal/row_ops.h"
#include "core/src/ops/rules.h"
#include "nestrnn/core/layout.h"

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

}  // namespace

void internal::select_rows(const Tensor& condition, std::span<const Tensor> in,
                           std::span<const Tensor> other, std::span<Tensor> out) {
  for_leaves(in, out, std::identity{}, [&](const Backend& backend, Leaves leaves) {
    std::vector<Tensor> copies;
    backend.select_rows(condition.contiguous(), leaves, all_contiguous(other, copies));
  });
}

void internal::gather_along(const Tensor& indices, int axis, std::span<const Tensor> in,
                            std::span<Tensor> out) {
  const auto shape_of = [&](const Shape& source) {
    Shape shape = source.without_axis(axis);
    for (int i = 0; i < indices.rank(); ++i) shape = shape.with_axis(axis + i, indices.shape(i));
    return shape;
  };
  for_leaves(in, out, shape_of, [&](const Backend& backend, Leaves leaves) {
    backend.gather(indices.contiguous(), axis, leaves);
  });
}

void internal::swap_leading_axes(std::span<const Tensor> in, std::span<Tensor> out) {
  const auto shape_of = [](Shape shape) {
    std::swap(shape[0], shape[1]);
    return shape;
  };
  for_leaves(in, out, shape_of,
             [](const Backend& backend, Leaves leaves) { backend.swap_leading_axes(leaves); });
}

void internal::reverse_steps(const Tensor& lengths, std::span<const Tensor> in,
                             std::span<Tensor> out) {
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
