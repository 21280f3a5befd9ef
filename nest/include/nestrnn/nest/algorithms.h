// The functions of `tf.nest`.
#pragma once

#include <cstddef>
#include <functional>
#include <ranges>
#include <span>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "nestrnn/nest/nest.h"

namespace nestrnn {

namespace detail {

template <class T>
inline constexpr bool kIsNest = false;
template <class T>
inline constexpr bool kIsNest<Nest<T>> = true;

/// A nest of this structure whose leaf i is `at(i)`. Returns void if `at` does.
template <class At>
auto collect(const Structure& structure, const At& at) {
  using Result = std::remove_cv_t<decltype(at(0))>;
  const size_t count = structure.leaf_count();
  if constexpr (std::is_void_v<Result>) {
    for (size_t i = 0; i < count; ++i) at(i);
  } else if constexpr (kIsNest<Result>) {
    SmallVector<Structure> parts;
    SmallVector<typename Result::Leaf> leaves;
    for (size_t i = 0; i < count; ++i) {
      const Result part = at(i);
      parts.emplace_back(part.structure());
      leaves.append(part.leaves());
    }
    return Result(graft(structure, parts), std::move(leaves));
  } else {
    SmallVector<Result> leaves;
    leaves.reserve(count);
    for (size_t i = 0; i < count; ++i) leaves.emplace_back(at(i));
    return Nest<Result>(structure, std::move(leaves));
  }
}

}  // namespace detail

/// Whether `nest` is a container, even an empty one.
template <class T>
bool is_nested(const Nest<T>& nest) {
  return !nest.is_leaf();
}

/// Whether no container holds another.
template <class T>
bool is_flat(const Nest<T>& nest) {
  for (size_t i = 0; i < nest.size(); ++i) {
    if (!nest.structure().child(i).is_leaf()) return false;
  }
  return true;
}

/// The leaves, depth first, as a view into the nest.
template <class T>
std::span<const T> flatten(const Nest<T>& nest) {
  return nest.leaves();
}

/// The leaves of a temporary, copied, since a view would dangle.
template <class T>
std::vector<T> flatten(const Nest<T>&& nest) {
  return {nest.leaves().begin(), nest.leaves().end()};
}

/// Each leaf with its path, depth first.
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

/// Packs `leaves` into the structure of `like`. Throws if their number is wrong.
template <class T, std::ranges::input_range Leaves>
auto pack_sequence_as(const Nest<T>& like, Leaves&& leaves) {
  return pack_sequence_as(like.structure(), std::forward<Leaves>(leaves));
}

/// Throws if the structures of two nests differ. Their leaf types may differ.
template <class A, class B>
void assert_same_structure(const Nest<A>& expected, const Nest<B>& actual,
                           const StructureOptions& options = {}) {
  assert_same_structure(expected.structure(), actual.structure(), options);
}

/// Calls `function` on the corresponding leaves of the nests, in order, and returns the results in
/// the structure of the first nest. Returns void if `function` does. A result that is itself a nest
/// becomes a subtree.
template <class Function, class First, class... Rest>
auto map_structure(const StructureOptions& options, Function&& function, const Nest<First>& first,
                   const Nest<Rest>&... rest) {
  (assert_same_structure(first, rest, options), ...);
  return detail::collect(first.structure(), [&](size_t i) {
    return std::invoke(function, first.leaves()[i], rest.leaves()[i]...);
  });
}

/// `map_structure` with the default options.
template <class Function, class First, class... Rest>
auto map_structure(Function&& function, const Nest<First>& first, const Nest<Rest>&... rest) {
  return map_structure(StructureOptions{}, std::forward<Function>(function), first, rest...);
}

/// Like `map_structure`, with each leaf's Path as the function's first argument.
template <class Function, class First, class... Rest>
auto map_structure_with_paths(Function&& function, const Nest<First>& first,
                              const Nest<Rest>&... rest) {
  size_t leaf = 0;
  const auto with_path = [&](const auto&... leaves) {
    return std::invoke(function, first.structure().path_of(leaf++), leaves...);
  };
  return map_structure(with_path, first, rest...);
}

/// Like `map_structure`, for a function that returns a std::tuple, pair or array of n values.
/// Returns a std::tuple of n nests.
template <class Function, class First, class... Rest>
auto map_structure_split(Function&& function, const Nest<First>& first, const Nest<Rest>&... rest) {
  auto joined = map_structure(std::forward<Function>(function), first, rest...);
  const auto part = [&]<size_t kIndex>(std::integral_constant<size_t, kIndex>) {
    return detail::collect(joined.structure(), [&](size_t i) {
      return std::get<kIndex>(std::move(joined.leaves()[i]));
    });
  };
  const auto parts = [&]<size_t... kIndices>(std::index_sequence<kIndices...>) {
    return std::make_tuple(part(std::integral_constant<size_t, kIndices>())...);
  };
  return parts(std::make_index_sequence<std::tuple_size_v<typename decltype(joined)::Leaf>>());
}

}  // namespace nestrnn
