#include "nestrnn/nest/tensors.h"

#include "core/internal/row_ops.h"
#include "nest/internal/checks.h"
#include "nestrnn/nest/algorithms.h"

namespace nestrnn {

using namespace internal;

void assert_same_leaves(const Nest<Tensor>& expected, const Nest<Tensor>& actual) {
  assert_same_structure(expected, actual);
  for (size_t i = 0; i < actual.leaves().size(); ++i) {
    if (!expected.leaves()[i].is(actual.leaves()[i]))
      fail_leaf("nest", actual, i, "the very same tensor");
  }
}

Nest<Tensor> batched_where(const Tensor& condition, const Nest<Tensor>& x, const Nest<Tensor>& y) {
  require(TensorSpec({kUnknown}, DType::boolean).accepts(condition),
          "batched_where: condition: expected bool[?], got {}", condition);
  check_alike("batched_where: y", x, y);
  check_rows("batched_where: x", x, condition.size(), condition.device());
  Nest<Tensor> result = none_like(x.structure());
  select_rows(condition, x.leaves(), y.leaves(), result.leaves());
  return result;
}

Nest<Tensor> gather_states(const Nest<Tensor>& states, const Tensor& indices) {
  require(indices.defined() && is_integer(indices.dtype()) && indices.rank() == 1,
          "gather_states: indices: expected int32[?] or int64[?], got {}", indices);
  check_rows("gather_states: states", states, kUnknown, indices.device());
  Nest<Tensor> result = none_like(states.structure());
  with_context("gather_states",
               [&] { gather_along(indices, 0, states.leaves(), result.leaves()); });
  return result;
}

Nest<Tensor> transpose_batch_time(const Nest<Tensor>& nest) {
  return map_sequences(nest, [&](std::span<const Tensor> in, std::span<Tensor> out) {
    if (!in.empty()) check_device("transpose_batch_time: nest", nest, in[0].device());
    swap_leading_axes(in, out);
  });
}

}  // namespace nestrnn
