#include "core/internal/backend.h"
#include "core/internal/graph_ops.h"
#include "core/internal/trace.h"
#include "core/src/ops/rules.h"
#include "nestrnn/core/ops.h"

namespace nestrnn::internal {
namespace {

// An element is in its own sum and in all later ones.
Tensor cumsum_gradient(const Tensor& gradient, int axis) {
  const int64_t size = gradient.shape(axis);
  const Tensor backwards = size - 1 - arange(size, DType::int64, gradient.device());
  return gather(cumsum(gather(gradient, backwards, axis), axis), backwards, axis);
}

}  // namespace

Tensor cumsum(const Tensor& x, int axis) {
  check_input("cumsum", x, Takes::numbers);
  axis = check_axis("cumsum", x, axis);
  if (x.size() == 0) return x;
  if (is_traced(x)) [[unlikely]] {
    return trace_one(
        {
            .name = "cumsum",
            .run = [=](Inputs in) { return cumsum(in[0], axis); },
            .gradient = [=](const Backward& b) { return cumsum_gradient(b.gradient(), axis); },
            .batch = [=](const Batch& b) { return cumsum(b.in[0], axis + 1); },
            .primitive = primitive::CumSum{axis},
            .result = TensorSpec(x.shape(), x.dtype()),
        },
        {x});
  }
  Tensor out = Tensor::empty(x.shape(), x.dtype(), x.device());
  backend_of(out).cumsum(x.contiguous(), split_at(x.shape(), axis), out);
  return out;
}

}  // namespace nestrnn::internal
