#include "nestrnn/nest/specs.h"

#include <algorithm>

#include "nest/internal/checks.h"
#include "nest/src/structure_node.h"
#include "nestrnn/core/ops.h"
#include "nestrnn/nest/algorithms.h"

namespace nestrnn {

using namespace internal;

namespace {

bool specs_compatible(const TensorSpec& a, const TensorSpec& b) {
  return a.dtype() == b.dtype() &&
         (!a.has_rank() || !b.has_rank() || std::ranges::equal(a.shape(), b.shape(), sizes_agree));
}

// Combines two specs of the same rank, size by size.
template <class Choose>
TensorSpec combined(const TensorSpec& a, const TensorSpec& b, const Choose& choose) {
  Shape shape = a.shape();
  std::ranges::transform(a.shape(), b.shape(), shape.begin(), choose);
  return TensorSpec(shape, a.dtype());
}

// Whether `x` may be cast to `dtype`, by the rules of `convert_to_signature`.
bool can_convert(const Tensor& x, DType dtype) {
  if (is_floating(dtype) || x.dtype() == dtype) return true;
  if (is_floating(x.dtype()) || dtype == DType::boolean) return false;
  const Tensor wide = cast(x, DType::int64);
  return reduce_all(equal(cast(cast(x, dtype), DType::int64), wide)).item<bool>();
}

void reorder(const Structure& wanted, const Nest<Tensor>& given, Path& path,
             std::vector<Tensor>& leaves) {
  const Structure& structure = given.structure();
  const bool by_name = detail::has_keys(wanted.kind()) && detail::has_keys(structure.kind());
  bool pairs = wanted.is_leaf() == given.is_leaf() && wanted.size() == given.size();
  for (size_t i = 0; by_name && i < wanted.size(); ++i)
    pairs = pairs && detail::find_key(structure, wanted.key(i));
  if (!pairs) {
    fail(ErrorCode::invalid_argument, "restructure_as: nest{}: expected {}, got {}",
         to_string(path), detail::describe_container(wanted),
         detail::describe_container(structure));
  }
  if (wanted.is_leaf()) leaves.push_back(given.leaf());
  for (size_t i = 0; i < wanted.size(); ++i) {
    path.push_back(detail::path_element(wanted, i));
    reorder(wanted.child(i), by_name ? given[wanted.key(i)] : given[i], path, leaves);
    path.pop_back();
  }
}

}  // namespace

void internal::check_compatible(std::string_view root, const Nest<TensorSpec>& expected,
                                const Nest<TensorSpec>& actual) {
  check_structure(root, expected.structure(), actual.structure());
  for (size_t i = 0; i < expected.leaves().size(); ++i) {
    if (specs_compatible(expected.leaves()[i], actual.leaves()[i])) continue;
    fail(ErrorCode::invalid_argument, "{}: expected {}, got {}",
         leaf_name(root, expected.structure(), i), expected.leaves()[i], actual.leaves()[i]);
  }
}

Nest<TensorSpec> specs_of(const Nest<Tensor>& nest) {
  for (size_t i = 0; i < nest.leaves().size(); ++i) {
    if (!nest.leaves()[i].defined()) fail_leaf("specs_of: nest", nest, i, "a tensor");
  }
  return map_structure(spec_of, nest);
}

Nest<TensorSpec> specs_of(const Nest<DType>& dtypes) {
  return map_structure(TensorSpec::any_rank, dtypes);
}

bool is_compatible(const Nest<TensorSpec>& a, const Nest<TensorSpec>& b) {
  return a.structure() == b.structure() &&
         std::ranges::equal(a.leaves(), b.leaves(), specs_compatible);
}

Nest<TensorSpec> merge_specs(const Nest<TensorSpec>& a, const Nest<TensorSpec>& b) {
  check_compatible("merge_specs: b", a, b);
  const auto merge = [](const TensorSpec& x, const TensorSpec& y) {
    if (!x.has_rank() || !y.has_rank()) return x.has_rank() ? x : y;
    return combined(x, y, std::ranges::max);
  };
  return map_structure(merge, a, b);
}

Nest<TensorSpec> common_specs(const Nest<TensorSpec>& a, const Nest<TensorSpec>& b) {
  check_compatible("common_specs: b", specs_of(map_structure(&TensorSpec::dtype, a)), b);
  const auto common = [](const TensorSpec& x, const TensorSpec& y) {
    if (!x.has_rank() || !y.has_rank() || x.shape().rank() != y.shape().rank())
      return TensorSpec::any_rank(x.dtype());
    return combined(x, y, [](int64_t m, int64_t n) { return m == n ? m : kUnknown; });
  };
  return map_structure(common, a, b);
}

Nest<TensorSpec> add_batch_axis(const Nest<TensorSpec>& specs, int64_t batch_size) {
  const auto add = [&](const TensorSpec& spec) {
    return spec.has_rank() ? TensorSpec(spec.shape().with_axis(0, batch_size), spec.dtype()) : spec;
  };
  return map_structure(add, specs);
}

Nest<TensorSpec> remove_batch_axis(const Nest<TensorSpec>& specs) {
  const auto remove = [](const Path& path, const TensorSpec& spec) {
    if (!spec.has_rank()) return spec;
    require(has_rows(spec), "remove_batch_axis: specs{}: {} has no axis", to_string(path), spec);
    return TensorSpec(spec.shape().without_axis(0), spec.dtype());
  };
  return map_structure_with_paths(remove, specs);
}

void check_signature(const Nest<TensorSpec>& signature, const Nest<Tensor>& nest) {
  check_accepts("nest", signature, nest);
}

Nest<Tensor> convert_to_signature(const Nest<TensorSpec>& signature, const Nest<Tensor>& nest) {
  constexpr std::string_view kRoot = "convert_to_signature: nest";
  check_structure(kRoot, signature.structure(), nest.structure());
  Nest<Tensor> result = nest;
  for (size_t i = 0; i < result.leaves().size(); ++i) {
    Tensor& leaf = result.leaves()[i];
    const DType dtype = signature.leaves()[i].dtype();
    if (!leaf.defined() || !can_convert(leaf, dtype)) {
      fail_leaf(kRoot, nest, i, fmt::format("values that {} can hold", dtype),
                ErrorCode::type_mismatch);
    }
    leaf = cast(leaf, dtype);
  }
  check_accepts(kRoot, signature, result);
  return result;
}

Nest<Tensor> restructure_as(const Nest<TensorSpec>& signature, const Nest<Tensor>& nest) {
  Path path;
  std::vector<Tensor> leaves;
  reorder(signature.structure(), nest, path, leaves);
  Nest<Tensor> result = pack_sequence_as(signature, std::move(leaves));
  check_accepts("restructure_as: nest", signature, result);
  return result;
}

}  // namespace nestrnn
