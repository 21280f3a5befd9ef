#include <bitset>
#include <optional>

#include "core/internal/backend.h"
#include "core/internal/trace.h"
#include "core/src/ops/rules.h"
#include "nestrnn/core/ops.h"

namespace nestrnn {

using namespace internal;

namespace {

using AxisSet = std::bitset<kMaxRank>;

AxisSet chosen_axes(std::string_view name, const Tensor& x, const Axes& axes) {
  if (axes.rank() == 0) return {(1U << x.rank()) - 1};
  AxisSet chosen;
  for (const int64_t given : axes) {
    const int axis = check_axis(name, x, given);
    require(!chosen[axis], "{}: axes {} name axis {} twice", name, axes, axis);
    chosen.set(axis);
  }
  return chosen;
}

// Tied minima or maxima share the gradient.
Tensor reduce_gradient(ReduceOp op, const Shape& shape, const Axes& axes, const Backward& b) {
  if (op == ReduceOp::sum) return broadcast_to(b.gradient(), shape);
  const Tensor chosen = cast(equal(b.in[0], b.out[0]), b.gradient().dtype());
  return chain_rule(b.gradient(), chosen / reduce_sum(chosen, {axes, true}));
}

// Reduces the adjacent axes from `first` to `last`, and leaves them with size 1.
Tensor reduce_run(ReduceOp op, const Tensor& x, int first, int last) {
  Shape shape = x.shape();
  AxisSplit split{split_at(shape, first).outer, 1, split_at(shape, last).inner};
  for (int axis = first; axis <= last; ++axis) split.size *= std::exchange(shape[axis], 1);
  const DType dtype = op == ReduceOp::argmax ? DType::int64 : x.dtype();
  if (is_traced(x)) [[unlikely]] {
    Axes axes;
    for (int axis = first; axis <= last; ++axis) axes.push_back(axis);
    return trace_one(
        {
            .name = "reduce",
            .run = [=](Inputs in) { return reduce_run(op, in[0], first, last); },
            .gradient = [=, whole = x.shape()](
                            const Backward& b) { return reduce_gradient(op, whole, axes, b); },
            .keeps = op == ReduceOp::sum ? Keeps::nothing : Keeps::both,
            .batch = [=](const Batch& b) { return reduce_run(op, b.in[0], first + 1, last + 1); },
            .primitive = primitive::Reduce{op, first, last},
            .result = TensorSpec(shape, dtype),
        },
        {x});
  }
  Tensor out = Tensor::empty(shape, dtype, x.device());
  if (out.size() > 0) backend_of(out).reduce(op, x.contiguous(), split, out);
  return out;
}

// `identity` is the result for no elements, where there is one.
Tensor reduce(std::string_view name, ReduceOp op, AllowedTypes allowed, const Tensor& x,
              const ReduceOptions& options, std::optional<int> identity = {}) {
  check_input(name, x, allowed);
  const AxisSet chosen = chosen_axes(name, x, options.axes);
  Shape shape;
  bool has_empty_axis = false;
  for (int axis = 0; axis < x.rank(); ++axis) {
    has_empty_axis = has_empty_axis || (chosen[axis] && x.shape(axis) == 0);
    if (!chosen[axis] || options.keep_dims) shape.push_back(chosen[axis] ? 1 : x.shape(axis));
  }
  if (has_empty_axis) {
    if (!identity) fail(ErrorCode::invalid_argument, "{}: an axis of {} is empty", name, x);
    return full(shape, *identity, x.dtype(), x.device());
  }
  if (x.rank() == 0) return x;
  Tensor result = x;
  for (int last = x.rank() - 1; last >= 0; --last) {
    if (!chosen[last]) continue;
    int first = last;
    while (first > 0 && chosen[first - 1]) --first;
    result = reduce_run(op, result, first, last);
    last = first;
  }
  return reshape(result, shape);
}

Tensor top_k_indices(const Tensor& x, int64_t k) {
  const Shape shape = x.shape().without_axis(-1).with_axis(-1, k);
  if (is_traced(x)) {
    return trace_one(broadcasting({
                         .name = "top_k",
                         .run = [=](Inputs in) { return top_k_indices(in[0], k); },
                         .primitive = primitive::TopK{},
                         .result = TensorSpec(shape, DType::int64),
                     }),
                     {x});
  }
  Tensor indices = Tensor::empty(shape, DType::int64, x.device());
  if (indices.size() > 0) backend_of(x).top_k(x.contiguous(), indices);
  return indices;
}

}  // namespace

Tensor reduce_sum(const Tensor& x, const ReduceOptions& options) {
  return reduce("reduce_sum", ReduceOp::sum, AllowedTypes::numbers, x, options, 0);
}

Tensor reduce_mean(const Tensor& x, const ReduceOptions& options) {
  const Tensor sum = reduce("reduce_mean", ReduceOp::sum, AllowedTypes::floats, x, options, 0);
  return sum.size() == 0 ? sum : sum / (x.size() / sum.size());
}

Tensor reduce_max(const Tensor& x, const ReduceOptions& options) {
  return reduce("reduce_max", ReduceOp::max, AllowedTypes::numbers, x, options);
}

Tensor reduce_min(const Tensor& x, const ReduceOptions& options) {
  return reduce("reduce_min", ReduceOp::min, AllowedTypes::numbers, x, options);
}

Tensor reduce_all(const Tensor& x, const ReduceOptions& options) {
  return reduce("reduce_all", ReduceOp::min, AllowedTypes::booleans, x, options, 1);
}

Tensor reduce_any(const Tensor& x, const ReduceOptions& options) {
  return reduce("reduce_any", ReduceOp::max, AllowedTypes::booleans, x, options, 0);
}

Tensor argmax(const Tensor& x, int axis) {
  return reduce("argmax", ReduceOp::argmax, AllowedTypes::numbers_or_booleans, x, {.axes = {axis}});
}

TopK top_k(const Tensor& x, int64_t k) {
  check_input("top_k", x, AllowedTypes::numbers);
  const int64_t width = x.shape(check_axis("top_k", x, -1));
  require(0 <= k && k <= width, "top_k: expected k from 0 to {} for {}, got {}", width, x, k);
  const Tensor indices = top_k_indices(x, k);
  const Shape rows = x.shape().without_axis(-1);
  const Tensor starts =
      reshape(arange(rows.elements(), DType::int64, x.device()) * width, rows.with_axis(-1, 1));
  return {gather(reshape(x, {x.size()}), starts + indices), indices};
}

}  // namespace nestrnn
