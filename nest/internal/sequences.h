// Converts between a nest of [N, ...] and N nests of [...].
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "nestrnn/core/tensor.h"
#include "nestrnn/nest/nest.h"

namespace nestrnn::internal {

/// Stacks one or more nests with the same structure, dtypes and shapes. A None leaf stays None.
/// `root` names the parts in an error.
Nest<Tensor> stack_nests(std::string_view root, std::span<const Nest<Tensor>> parts);

/// The result of stacking zero nests like `part`: each leaf is [0, ...].
Nest<Tensor> empty_stack_like(const Nest<Tensor>& part);

/// Splits a nest whose leaves all have `count` rows.
std::vector<Nest<Tensor>> unstack_nest(const Nest<Tensor>& nest, int64_t count);

/// The first leaf. Throws unless there is one, and it has rows.
const Tensor& leading_leaf(std::string_view root, const Nest<Tensor>& nest);

/// The number of rows, which all leaves must share.
int64_t count_rows(std::string_view root, const Nest<Tensor>& nest);

/// `where(flag, yes, no)` on each leaf of two matching nests. `flag` is a bool scalar.
Nest<Tensor> where_leaves(const Tensor& flag, const Nest<Tensor>& yes, const Nest<Tensor>& no);

/// Copies each leaf that is a view of a much larger tensor, so that a result which a loop stores
/// doesn't keep that tensor alive.
Nest<Tensor> compact(Nest<Tensor> nest);

}  // namespace nestrnn::internal
