// Between a nest of [N, ...] and N nests of [...].
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "nestrnn/core/tensor.h"
#include "nestrnn/nest/nest.h"

namespace nestrnn::internal {

/// The parts must be alike, and there is at least one. None stays None. `root` names them in an
/// error.
Nest<Tensor> stack_nests(std::string_view root, std::span<const Nest<Tensor>> parts);

/// What stacking no parts like this one gives.
Nest<Tensor> no_rows_of(const Nest<Tensor>& part);

/// Each leaf has `count` rows.
std::vector<Nest<Tensor>> unstack_nest(const Nest<Tensor>& nest, int64_t count);

/// The first leaf. Throws unless there is one, and it has rows.
const Tensor& leading_leaf(std::string_view root, const Nest<Tensor>& nest);

/// The number of rows, which all leaves must share.
int64_t count_rows(std::string_view root, const Nest<Tensor>& nest);

/// `where` on each leaf of two nests that are alike, by one bool scalar.
Nest<Tensor> choose_leaves(const Tensor& flag, const Nest<Tensor>& yes, const Nest<Tensor>& no);

/// For a result that a loop keeps: copies each leaf that is a view of something much larger, which
/// would otherwise live as long.
Nest<Tensor> compact(Nest<Tensor> nest);

}  // namespace nestrnn::internal
