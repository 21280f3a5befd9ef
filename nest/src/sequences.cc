#include "nest/internal/sequences.h"

#include "core/internal/tensor_access.h"
#include "nest/internal/checks.h"
#include "nestrnn/core/ops.h"
#include "nestrnn/nest/algorithms.h"

namespace nestrnn::internal {

Nest<Tensor> stack_nests(std::string_view root, std::span<const Nest<Tensor>> parts) {
  for (size_t i = 1; i < parts.size(); ++i) {
    try {
      check_alike("", parts[0], parts[i]);
    } catch (const Error& error) {
      fail(error.code(), "{}[{}]{}, as in the first", root, i, error.what());
    }
  }
  Nest<Tensor> result = none_like(parts[0].structure());
  std::vector<Tensor> leaves(parts.size());
  for (size_t leaf = 0; leaf < result.leaves().size(); ++leaf) {
    if (!parts[0].leaves()[leaf].defined()) continue;
    for (size_t i = 0; i < parts.size(); ++i) leaves[i] = parts[i].leaves()[leaf];
    result.leaves()[leaf] = stack(leaves);
  }
  return result;
}

Nest<Tensor> empty_stack_like(const Nest<Tensor>& part) {
  return map_structure(
      [](const Tensor& x) { return x.defined() ? broadcast_to(x, x.shape().with_axis(0, 0)) : x; },
      part);
}

std::vector<Nest<Tensor>> unstack_nest(const Nest<Tensor>& nest, int64_t count) {
  std::vector<Nest<Tensor>> result(count, none_like(nest.structure()));
  for (size_t leaf = 0; leaf < nest.leaves().size(); ++leaf) {
    std::vector<Tensor> rows = unstack(nest.leaves()[leaf]);
    for (int64_t i = 0; i < count; ++i) result[i].leaves()[leaf] = std::move(rows[i]);
  }
  return result;
}

const Tensor& leading_leaf(std::string_view root, const Nest<Tensor>& nest) {
  require(!nest.leaves().empty(), "{}: expected at least one tensor, to tell the number of rows",
          root);
  const Tensor& leaf = nest.leaves()[0];
  if (!leaf.defined() || leaf.rank() == 0) fail_leaf(root, nest, 0, "a tensor with rows");
  return leaf;
}

int64_t count_rows(std::string_view root, const Nest<Tensor>& nest) {
  const Tensor& first = leading_leaf(root, nest);
  check_rows(root, nest, first.shape(0), first.device());
  return first.shape(0);
}

Nest<Tensor> where_leaves(const Tensor& flag, const Nest<Tensor>& yes, const Nest<Tensor>& no) {
  return map_structure(
      [&](const Tensor& a, const Tensor& b) {
        return a.defined() ? where(flag.to(a.device()), a, b) : a;
      },
      yes, no);
}

Nest<Tensor> compact(Nest<Tensor> nest) {
  for (Tensor& leaf : nest.leaves()) {
    const detail::TensorBody* base = leaf.defined() ? TensorAccess::body(leaf).base : nullptr;
    if (base != nullptr && base->size > 2 * leaf.size() + 64) leaf = leaf.clone();
  }
  return nest;
}

}  // namespace nestrnn::internal
