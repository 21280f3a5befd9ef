// Nest literals, written almost as in Python. A child is a leaf or another nest.
//
//   tuple(h, count)
//   dict({{"memory", memory}, {"core", tuple(h, count)}})
//   namedtuple<int>("Point", {{"x", 1}, {"y", 2}})
//
// A small literal allocates nothing once the same thread has made one of the same structure.
#pragma once

#include <array>
#include <initializer_list>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "nestrnn/core/tensor.h"
#include "nestrnn/nest/nest.h"

namespace nestrnn {

namespace detail {

template <class Item>
struct LeafOf {
  using Type = Item;
};
template <class T>
struct LeafOf<Nest<T>> {
  using Type = T;
};

/// T if it is given, else the leaf type of the first item, else Tensor.
template <class T, class First = Tensor, class... Rest>
struct LiteralLeaf {
  using Type = std::conditional_t<std::is_void_v<T>, typename LeafOf<First>::Type, T>;
};

/// A container of `items`, each a nest or a pair of a key and a nest.
template <class T, class Items>
Nest<T> join(NestKind kind, std::string_view name, const Items& items) {
  constexpr bool kKeyed = !std::is_same_v<typename Items::value_type, Nest<T>>;
  const auto nest_at = [&](size_t i) -> const Nest<T>& {
    if constexpr (kKeyed) {
      return std::data(items)[i].second;
    } else {
      return std::data(items)[i];
    }
  };
  SmallVector<Child, 8> children;
  for (size_t i = 0; i < items.size(); ++i) {
    children.emplace_back(Child{{}, &nest_at(i).structure(), i});
    if constexpr (kKeyed) children[i].key = std::data(items)[i].first;
  }
  Structure structure = make_container(kind, name, children);
  SmallVector<T> leaves;
  leaves.reserve(structure.leaf_count());
  for (const Child& child : children) leaves.append(nest_at(child.origin).leaves());
  return {std::move(structure), std::move(leaves)};
}

template <class T, class... Items>
auto sequence(NestKind kind, Items&&... items) {
  using Leaf = typename LiteralLeaf<T, std::remove_cvref_t<Items>...>::Type;
  using Children = std::array<Nest<Leaf>, sizeof...(Items)>;
  return join<Leaf>(kind, {}, Children{Nest<Leaf>{std::forward<Items>(items)}...});
}

template <class T>
using Fields = std::initializer_list<std::pair<std::string_view, Nest<std::type_identity_t<T>>>>;

}  // namespace detail

/// A tuple of leaves or nests. The leaf type is `T` if given, else the first item's, else Tensor.
template <class T = void, class... Items>
auto tuple(Items&&... items) {
  return detail::sequence<T>(NestKind::tuple, std::forward<Items>(items)...);
}

/// A list of leaves or nests. The leaf type is deduced as for `tuple`.
template <class T = void, class... Items>
auto list(Items&&... items) {
  return detail::sequence<T>(NestKind::list, std::forward<Items>(items)...);
}

/// A dict, sorted by key. Throws if a key repeats. Name the leaf type unless it is Tensor:
/// `dict<TensorSpec>({...})`.
template <class T = Tensor>
Nest<T> dict(detail::Fields<T> entries) {
  return detail::join<T>(NestKind::dict, {}, entries);
}

/// A namedtuple, with its fields in the order given. Throws if a field name repeats.
template <class T = Tensor>
Nest<T> namedtuple(std::string_view name, detail::Fields<T> fields) {
  return detail::join<T>(NestKind::namedtuple, name, fields);
}

/// Like `tuple`, for children that are known only at run time.
template <class T>
Nest<T> tuple_of(const std::vector<Nest<T>>& children) {
  return detail::join<T>(NestKind::tuple, {}, children);
}

/// Like `list`, for children that are known only at run time.
template <class T>
Nest<T> list_of(const std::vector<Nest<T>>& children) {
  return detail::join<T>(NestKind::list, {}, children);
}

/// Like `dict`, for entries that are known only at run time.
template <class T>
Nest<T> dict_of(const std::vector<std::pair<std::string, Nest<T>>>& entries) {
  return detail::join<T>(NestKind::dict, {}, entries);
}

/// Like `namedtuple`, for fields that are known only at run time.
template <class T>
Nest<T> namedtuple_of(std::string_view name,
                      const std::vector<std::pair<std::string, Nest<T>>>& fields) {
  return detail::join<T>(NestKind::namedtuple, name, fields);
}

}  // namespace nestrnn
