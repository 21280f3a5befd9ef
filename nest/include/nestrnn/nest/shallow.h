// The functions of `tf.nest` that stop at the leaves of a shallower structure.
#pragma once

#include <cstddef>
#include <functional>
#include <tuple>
#include <vector>

#include "nestrnn/nest/algorithms.h"

namespace nestrnn {

namespace detail {
/// The subtree of `deep` at each leaf of `shallow`. Throws as `assert_shallow_structure` does.
std::vector<const Structure*> subtrees_at(const Structure& shallow, const Structure& deep,
                                          const StructureOptions& options);
}  // namespace detail

/// Throws unless `deep` is `shallow` with each leaf replaced by any nest. A leaf where `shallow`
/// has a container is a type_mismatch. The keys of two dicts must agree even without `check_types`.
template <class A, class B>
void assert_shallow_structure(const Nest<A>& shallow, const Nest<B>& deep,
                              const StructureOptions& options = {}) {
  detail::subtrees_at(shallow.structure(), deep.structure(), options);
}

/// The subtree of `deep` at each leaf of `shallow`. Throws as `assert_shallow_structure` does.
template <class A, class T>
std::vector<Nest<T>> flatten_up_to(const Nest<A>& shallow, const Nest<T>& deep,
                                   const StructureOptions& options = {}) {
  std::vector<Nest<T>> parts;
  size_t first = 0;
  for (const Structure* part :
       detail::subtrees_at(shallow.structure(), deep.structure(), options)) {
    parts.push_back(pack_sequence_as(*part, deep.leaves().subspan(first, part->leaf_count())));
    first += part->leaf_count();
  }
  return parts;
}

/// Like `map_structure`, but `function` gets the subtrees at each leaf of `shallow`, as nests.
template <class A, class Function, class First, class... Rest>
auto map_structure_up_to(const StructureOptions& options, const Nest<A>& shallow,
                         Function&& function, const Nest<First>& first, const Nest<Rest>&... rest) {
  const std::tuple parts{flatten_up_to(shallow, first, options),
                         flatten_up_to(shallow, rest, options)...};
  return detail::collect(shallow.structure(), [&](size_t i) {
    return std::apply([&](const auto&... each) { return std::invoke(function, each[i]...); },
                      parts);
  });
}

/// `map_structure_up_to` with the default options.
template <class A, class Function, class First, class... Rest>
auto map_structure_up_to(const Nest<A>& shallow, Function&& function, const Nest<First>& first,
                         const Nest<Rest>&... rest) {
  return map_structure_up_to(StructureOptions{}, shallow, std::forward<Function>(function), first,
                             rest...);
}

}  // namespace nestrnn
