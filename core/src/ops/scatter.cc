#include <utility>

#include "core/internal/backend.h"
#include "core/internal/graph_ops.h"
#include "core/internal/trace.h"
#include "core/src/ops/rules.h"

namespace nestrnn::internal {

Tensor scatter(Tensor x, const Tensor& indices, const Tensor& updates,
               std::optional<BinaryOp> reduction) {
  check_input("scatter", x, reduction ? AllowedTypes::numbers : AllowedTypes::numbers_or_booleans);
  check_same_dtype_and_device("scatter", x, updates);
  require(indices.defined() && indices.dtype() == DType::int64 && indices.rank() == 1,
          "scatter: expected int64 indices with one axis, got {}", indices);
  check_same_device("scatter", x, indices);
  if (updates.size() == 0) return x;
  require(indices.size() > 0 && updates.size() % indices.size() == 0 && x.size() > 0 &&
              x.size() % (updates.size() / indices.size()) == 0,
          "scatter: the updates {} for {} indices are not blocks of {}", updates, indices.size(),
          x);
  if (is_traced(x) || is_traced(indices) || is_traced(updates)) [[unlikely]] {
    return trace_one({.name = "scatter",
                      .run = [=](Inputs in) { return scatter(in[0], in[1], in[2], reduction); },
                      .primitive = primitive::Scatter{reduction},
                      .result = TensorSpec(x.shape(), x.dtype())},
                     {x, indices, updates});
  }
  if (is_borrowed(x) || !is_writable(x) || !x.is_contiguous()) x = x.clone();
  backend_of(x).scatter(indices.contiguous(), updates.contiguous(), reduction, x);
  return x;
}

}  // namespace nestrnn::internal
