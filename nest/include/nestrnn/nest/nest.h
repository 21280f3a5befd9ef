#pragma once

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <span>
#include <string_view>
#include <type_traits>
#include <utility>

#include "nestrnn/nest/small_vector.h"
#include "nestrnn/nest/structure.h"

namespace nestrnn {

namespace detail {
[[noreturn]] void fail_leaf_count(const Structure& structure, size_t count);
[[noreturn]] void fail_not_a_leaf(const Structure& structure);

/// The subtree at `path`, and the index of its first leaf.
std::pair<const Structure*, size_t> locate(const Structure& structure, const Path& path);
}  // namespace detail

/// Values of type T in tuples, lists, dicts and namedtuples, as in `tf.nest`. It is a flat array of
/// leaves and a shared Structure. Make one with the functions of literals.h. Threads may share one
/// as they would a std::vector.
template <class T>
class Nest {
 public:
  /// The type of the leaves.
  using Leaf = T;

  /// A lone leaf with T's default value, which for Tensor is None.
  Nest() : leaves_(1) {}
  /// A lone leaf with this value.
  Nest(T leaf) { leaves_.emplace_back(std::move(leaf)); }

  /// Not part of the supported API: use `pack_sequence_as`.
  Nest(Structure structure, detail::SmallVector<T> leaves)
      : structure_(std::move(structure)), leaves_(std::move(leaves)) {
    if (leaves_.size() != structure_.leaf_count()) {
      detail::fail_leaf_count(structure_, leaves_.size());
    }
  }

  /// The containers, without the leaves.
  const Structure& structure() const { return structure_; }
  /// Whether this is a lone leaf, rather than a container.
  bool is_leaf() const { return structure_.is_leaf(); }

  /// The leaves, depth first, with dicts in the order of their keys.
  std::span<const T> leaves() const& { return leaves_; }
  /// The leaves, which may be assigned to.
  std::span<T> leaves() & { return leaves_; }

  /// Deleted, since a view of a temporary's leaves would dangle: use `flatten`.
  void leaves() const&& = delete;

  /// The value of a lone leaf. Throws for a container.
  const T& leaf() const& {
    if (!is_leaf() || leaves_.size() != 1) detail::fail_not_a_leaf(structure_);
    return leaves_[0];
  }
  /// A copy of a temporary's lone leaf. Throws for a container.
  T leaf() const&& { return leaf(); }

  /// Converts as `leaf()` does, so that `tanh(state["h"])` reads as it would in Python.
  operator T() const
    requires std::is_class_v<T>
  {
    return leaf();
  }

  /// The number of children.
  size_t size() const { return structure_.size(); }

  /// A copy of a child of any container, by index. The result is const, so that assigning to it,
  /// which would change nothing, doesn't compile.
  const Nest operator[](size_t index) const {
    return subtree(structure_.child(index), structure_.first_leaf(index));
  }
  /// A copy of a child, by key or field name. Throws if there is none.
  const Nest operator[](std::string_view key) const { return (*this)[structure_.index_of(key)]; }

  /// A copy of the subtree at a path: `state.at({1, "c"})`.
  const Nest at(const Path& path) const {
    const auto [structure, first] = detail::locate(structure_, path);
    return subtree(*structure, first);
  }

  /// Whether the structures and all the leaves are equal.
  friend bool operator==(const Nest& a, const Nest& b)
    requires std::equality_comparable<T>
  {
    return a.structure_ == b.structure_ && std::ranges::equal(a.leaves_, b.leaves_);
  }

 private:
  Nest subtree(const Structure& structure, size_t first) const {
    return Nest(structure, leaves().subspan(first, structure.leaf_count()), 0);
  }
  Nest(Structure structure, std::span<const T> leaves, int /*unchecked*/)
      : structure_(std::move(structure)) {
    leaves_.append(leaves);
  }

  Structure structure_;
  detail::SmallVector<T> leaves_;
};

}  // namespace nestrnn
