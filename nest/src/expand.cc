// Composites as containers of their parts, and back.
#include "core/internal/check.h"
#include "nestrnn/nest/algorithms.h"
#include "nestrnn/nest/composites.h"
#include "nestrnn/nest/literals.h"

namespace nestrnn {
namespace {

// Saved files hold these names and the component names, so they must not change.
constexpr std::string_view kSparse = "SparseTensor";
constexpr std::string_view kRagged = "RaggedTensor";

using Parts = std::vector<std::pair<std::string, Nest<Tensor>>>;

Nest<Tensor> composite(std::string_view name, const Tensor& values, const Parts& parts) {
  return detail::join<Tensor>(NestKind::composite, fmt::format("{}<{}>", name, values.dtype()),
                              parts);
}

Nest<Tensor> expand(const AnyTensor& value) {
  if (const auto* sparse = std::get_if<SparseTensor>(&value)) {
    return composite(kSparse, sparse->values(),
                     {{"indices", sparse->indices()},
                      {"values", sparse->values()},
                      {"dense_shape", sparse->dense_shape()}});
  }
  if (const auto* ragged = std::get_if<RaggedTensor>(&value)) {
    Parts parts{{"flat_values", ragged->flat_values()}};
    for (const Tensor& splits : ragged->nested_row_splits())
      parts.emplace_back(fmt::format("row_splits_{}", parts.size() - 1), splits);
    return composite(kRagged, ragged->flat_values(), parts);
  }
  return std::get<Tensor>(value);
}

AnyTensor assemble(const Nest<Tensor>& parts) {
  const std::string_view name = parts.structure().name();
  if (name.starts_with(kSparse))
    return SparseTensor(parts["indices"], parts["values"], parts["dense_shape"]);
  internal::require(name.starts_with(kRagged), "collapse_composites: there is no composite {}",
                    internal::printable(name));
  const Tensor values = parts["flat_values"];
  return RaggedTensor(values, {parts.leaves().begin() + 1, parts.leaves().end()});
}

}  // namespace

Nest<Tensor> expand_composites(const Nest<AnyTensor>& nest) { return map_structure(expand, nest); }

Nest<AnyTensor> collapse_composites(const Nest<Tensor>& nest) {
  const Structure& structure = nest.structure();
  if (nest.is_leaf()) return AnyTensor(nest.leaf());
  if (structure.kind() == NestKind::composite) {
    return internal::with_context(
        "collapse_composites: the parts make no one composite; if they were stacked, take one row "
        "of them",
        [&] { return assemble(nest); });
  }
  std::vector<std::pair<std::string_view, Nest<AnyTensor>>> children;
  children.reserve(nest.size());
  for (size_t i = 0; i < nest.size(); ++i)
    children.emplace_back(structure.key(i), collapse_composites(nest[i]));
  return detail::join<AnyTensor>(structure.kind(), structure.name(), children);
}

}  // namespace nestrnn
