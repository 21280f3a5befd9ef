// Checks on nests whose errors start with a root name and a path: "state[1].c: expected ...".
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "core/internal/check.h"
#include "nestrnn/nest/nest.h"

namespace nestrnn::internal {

void fail_structure(std::string_view root, const Structure& expected, const Structure& actual);

inline void check_structure(std::string_view root, const Structure& expected,
                            const Structure& actual) {
  if (expected != actual) fail_structure(root, expected, actual);
}

/// The root name and the path to a leaf, such as "state[1].c".
std::string leaf_name(std::string_view root, const Structure& structure, size_t leaf);

/// Throws "root[1].c: expected `expected`, got float32[4,32]".
[[noreturn]] void fail_leaf(std::string_view root, const Nest<Tensor>& nest, size_t leaf,
                            std::string_view expected,
                            ErrorCode code = ErrorCode::invalid_argument);

/// Axis 0 is the batch. A scalar has none, and is shared by all rows.
inline bool has_rows(const TensorSpec& spec) { return spec.shape().rank() > 0; }

/// Throws unless each batch size is unknown. A fixed one would fit some calls, and not others.
void check_batch_axis(std::string_view root, const Nest<TensorSpec>& specs, bool allows_scalars);

/// `spec` with the batch size filled in.
TensorSpec with_batch(const TensorSpec& spec, int64_t batch);

/// Whether `spec`, with the batch size filled in, accepts `tensor`.
inline bool fits(const TensorSpec& spec, int64_t batch, const Tensor& tensor) {
  return spec.accepts(tensor) && (!has_rows(spec) || tensor.shape(0) == batch);
}

/// Throws unless each leaf fits its spec.
void check_fits(std::string_view root, const Nest<TensorSpec>& specs, int64_t batch,
                const Nest<Tensor>& nest);

/// Throws unless each leaf has the dtype, shape and device of its counterpart.
void check_alike(std::string_view root, const Nest<Tensor>& expected, const Nest<Tensor>& actual,
                 ErrorCode for_dtype = ErrorCode::invalid_argument);

/// Throws unless each spec accepts its leaf: type_mismatch for another dtype.
void check_accepts(std::string_view root, const Nest<TensorSpec>& specs, const Nest<Tensor>& nest);

/// Throws unless the two could describe the same values.
void check_compatible(std::string_view root, const Nest<TensorSpec>& expected,
                      const Nest<TensorSpec>& actual);

/// Throws unless each leaf is None or on `device`.
void check_device(std::string_view root, const Nest<Tensor>& nest, Device device);

/// Throws unless each leaf is on `device`, and has `rows` rows; or any number, for kUnknown.
void check_rows(std::string_view root, const Nest<Tensor>& nest, int64_t rows, Device device);

/// Throws if a leaf holds NaN. It waits for the device, and skips traced leaves.
void check_no_nan(std::string_view root, const Nest<Tensor>& nest);

/// A nest of this structure, with None for each leaf.
inline Nest<Tensor> none_like(const Structure& structure) {
  return {structure, detail::SmallVector<Tensor>(structure.leaf_count())};
}

/// Passes all the leaves of rank 2 or more to one call of `run(in, out)`. Other leaves are
/// unchanged.
template <class Run>
Nest<Tensor> map_sequences(const Nest<Tensor>& nest, const Run& run) {
  const auto is_sequence = [](const Tensor& leaf) { return leaf.defined() && leaf.rank() >= 2; };
  detail::SmallVector<Tensor> in;
  for (const Tensor& leaf : nest.leaves()) {
    if (is_sequence(leaf)) in.emplace_back(leaf);
  }
  detail::SmallVector<Tensor> out(in.size());
  run(in, out);
  Nest<Tensor> result = nest;
  for (size_t next = 0; Tensor & leaf : result.leaves()) {
    if (is_sequence(leaf)) leaf = std::move(out[next++]);
  }
  return result;
}

inline bool is_none(const Nest<Tensor>& nest) { return nest.is_leaf() && !nest.leaf().defined(); }

}  // namespace nestrnn::internal
