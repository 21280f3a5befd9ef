// The functions of `tf.nest`.
#pragma once

#include <cstddef>
#include <functional>
#include <ranges>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

#include "nestrnn/nest/nest.h"

namespace nestrnn {

/// The leaves, depth first, as a view into the nest.
template <class T>
std::span<const T> flatten(const Nest<T>& nest) {
  return nest.leaves();
}

/// A temporary gives up its leaves, since a view would dangle.
template <class T>
std::vector<T> flatten(const Nest<T>&& nest) {
  return {nest.leaves().begin(), nest.leaves().end()};
}

template <class T>
std::vector<std::pair<Path, T>> flatten_with_paths(const Nest<T>& nest) {
  std::vector<std::pair<Path, T>> result;
  result.reserve(nest.leaves().size());
  for (const T& leaf : nest.leaves()) {
    result.emplace_back(nest.structure().path_of(result.size()), leaf);
  }
  return result;
}

/// The inverse of `flatten`. A container given as an rvalue has its elements moved.
template <std::ranges::input_range Leaves>
Nest<std::ranges::range_value_t<Leaves>> pack_sequence_as(const Structure& structure,
                                                          Leaves&& leaves) {
  detail::SmallVector<std::ranges::range_value_t<Leaves>> packed;
  packed.append(std::forward<Leaves>(leaves));
  return {structure, std::move(packed)};
}

template <class T, std::ranges::input_range Leaves>
auto pack_sequence_as(const Nest<T>& like, Leaves&& leaves) {
  return pack_sequence_as(like.structure(), std::forward<Leaves>(leaves));
}

template <class A, class B>
void assert_same_structure(const Nest<A>& expected, const Nest<B>& actual,
                           const StructureOptions& options = {}) {
  assert_same_structure(expected.structure(), actual.structure(), options);
}

/// Calls `function` on the corresponding leaves of the nests, in order, and returns the results in
/// the structure of the first; or nothing, if `function` returns nothing.
template <class Function, class First, class... Rest>
auto map_structure(const StructureOptions& options, Function&& function, const Nest<First>& first,
                   const Nest<Rest>&... rest) {
  (assert_same_structure(first, rest, options), ...);
  using Result = std::remove_cvref_t<std::invoke_result_t<Function&, const First&, const Rest&...>>;
  const size_t count = first.leaves().size();
  const auto at = [&](size_t i) -> decltype(auto) {
    return std::invoke(function, first.leaves()[i], rest.leaves()[i]...);
  };
  if constexpr (std::is_void_v<Result>) {
    for (size_t i = 0; i < count; ++i) at(i);
  } else {
    detail::SmallVector<Result> leaves;
    leaves.reserve(count);
    for (size_t i = 0; i < count; ++i) leaves.emplace_back(at(i));
    return Nest<Result>(first.structure(), std::move(leaves));
  }
}

template <class Function, class First, class... Rest>
auto map_structure(Function&& function, const Nest<First>& first, const Nest<Rest>&... rest) {
  return map_structure(StructureOptions{}, std::forward<Function>(function), first, rest...);
}

}  // namespace nestrnn
