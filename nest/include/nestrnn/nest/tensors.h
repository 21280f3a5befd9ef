// Operations on all the tensors of a nest, whose leaves may differ in dtype and rank.
#pragma once

#include "nestrnn/core/tensor.h"
#include "nestrnn/nest/nest.h"

namespace nestrnn {

/// Throws unless both nests have the same structure and identical tensors (`Tensor::is`), not just
/// equal values. Compare with a copy made before a call to see whether the call changed its
/// argument.
void assert_same_leaves(const Nest<Tensor>& expected, const Nest<Tensor>& actual);

/// In each leaf [B, ...], row b comes from `x` if the bool `condition[b]` holds, and else from `y`.
/// Unlike `where`, it broadcasts nothing.
Nest<Tensor> batched_where(const Tensor& condition, const Nest<Tensor>& x, const Nest<Tensor>& y);

/// In each leaf [B, ...], row i of the result is row `indices[i]`, as when beams are reordered.
Nest<Tensor> gather_states(const Nest<Tensor>& states, const Tensor& indices);

/// Swaps axes 0 and 1 of each leaf, into contiguous memory. Leaves of rank 0 or 1 are unchanged.
Nest<Tensor> transpose_batch_time(const Nest<Tensor>& nest);

}  // namespace nestrnn
