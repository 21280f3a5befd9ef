// Nests of specs. A lone TensorSpec is such a nest too. Errors give the path.
#pragma once

#include <cstdint>

#include "nestrnn/core/spec.h"
#include "nestrnn/nest/nest.h"

namespace nestrnn {

/// The exact dtype and shape of each leaf.
Nest<TensorSpec> specs_of(const Nest<Tensor>& nest);

/// Specs of any rank.
Nest<TensorSpec> specs_of(const Nest<DType>& dtypes);

/// Whether some nest of tensors would fit both.
bool is_compatible(const Nest<TensorSpec>& a, const Nest<TensorSpec>& b);

/// All that either knows. Throws unless they are compatible.
Nest<TensorSpec> merge_specs(const Nest<TensorSpec>& a, const Nest<TensorSpec>& b);

/// What both know and agree on. Their structures and dtypes must be the same.
Nest<TensorSpec> common_specs(const Nest<TensorSpec>& a, const Nest<TensorSpec>& b);

/// An unknown rank stays unknown. A scalar has no axis to remove, which is an error.
Nest<TensorSpec> add_batch_axis(const Nest<TensorSpec>& specs, int64_t batch_size = kUnknown);
Nest<TensorSpec> remove_batch_axis(const Nest<TensorSpec>& specs);

/// Throws unless `nest` has the structure of `signature`, and each spec accepts its leaf.
void check_signature(const Nest<TensorSpec>& signature, const Nest<Tensor>& nest);

/// Casts each leaf to its spec's dtype, and then checks. Floats may round, but become no integers;
/// an integer that would not fit is an error; and nothing becomes bool.
Nest<Tensor> convert_to_signature(const Nest<TensorSpec>& signature, const Nest<Tensor>& nest);

/// Moves the leaves into the containers of `signature`, and then checks. Children pair up by name
/// where both containers have names, and otherwise by place.
Nest<Tensor> restructure_as(const Nest<TensorSpec>& signature, const Nest<Tensor>& nest);

}  // namespace nestrnn
