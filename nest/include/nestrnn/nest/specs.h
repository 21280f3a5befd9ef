// Nests of specs. A lone TensorSpec is such a nest too. Errors give the path.
#pragma once

#include <cstdint>

#include "nestrnn/core/spec.h"
#include "nestrnn/nest/nest.h"

namespace nestrnn {

/// The exact dtype and shape of each leaf.
Nest<TensorSpec> specs_of(const Nest<Tensor>& nest);

/// Specs with these dtypes and an unknown rank.
Nest<TensorSpec> specs_of(const Nest<DType>& dtypes);

/// Whether some nest of tensors would fit both.
bool is_compatible(const Nest<TensorSpec>& a, const Nest<TensorSpec>& b);

/// The most specific specs: each size that either side knows. Throws unless they are compatible.
Nest<TensorSpec> merge_specs(const Nest<TensorSpec>& a, const Nest<TensorSpec>& b);

/// Specs that accept both: only the sizes that agree stay known. Throws unless the structures and
/// dtypes are the same.
Nest<TensorSpec> common_specs(const Nest<TensorSpec>& a, const Nest<TensorSpec>& b);

/// Inserts an axis 0 of `batch_size` in each spec. An unknown rank stays unknown.
Nest<TensorSpec> add_batch_axis(const Nest<TensorSpec>& specs, int64_t batch_size = kUnknown);
/// Removes axis 0 of each spec. An unknown rank stays unknown. Throws for a scalar.
Nest<TensorSpec> remove_batch_axis(const Nest<TensorSpec>& specs);

/// Throws unless `nest` has the structure of `signature`, and each spec accepts its leaf.
void check_signature(const Nest<TensorSpec>& signature, const Nest<Tensor>& nest);

/// Casts each leaf to its spec's dtype, and then checks the signature. Rounding to a float dtype is
/// allowed. Throws for a cast from float to integer, a cast to bool, or an integer that doesn't
/// fit.
Nest<Tensor> convert_to_signature(const Nest<TensorSpec>& signature, const Nest<Tensor>& nest);

/// Repacks the leaves into the containers of `signature`, and then checks the signature. Children
/// pair up by name where both containers have names, and otherwise by position.
Nest<Tensor> restructure_as(const Nest<TensorSpec>& signature, const Nest<Tensor>& nest);

}  // namespace nestrnn
