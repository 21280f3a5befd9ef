#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <iosfwd>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace nestrnn {

/// What a node of a nest is.
enum class NestKind : uint8_t {
  leaf,        ///< A value, with no children.
  tuple,       ///< Children by index.
  list,        ///< Children by index. It is a different type from a tuple, as in Python.
  dict,        ///< Children by key, sorted by key.
  namedtuple,  ///< A type name, and children by field name in the order given.
  composite    ///< The components of a sparse or ragged tensor: see `expand_composites`.
};

/// Containers nest at most this deep.
inline constexpr int kMaxNestDepth = 256;

/// The location of a subtree or leaf: indices into tuples and lists, dict keys, and field names.
using Path = std::vector<std::variant<int64_t, std::string>>;

/// The path as text, such as "[1].c".
std::string to_string(const Path& path);

class Structure;

namespace detail {

struct StructureNode;

/// A child of a container under construction. `origin` lets the caller find it after sorting.
struct Child {
  std::string_view key;
  const Structure* structure;
  size_t origin;
};

constexpr bool has_keys(NestKind kind) { return kind >= NestKind::dict; }

/// Throws if `depth` exceeds kMaxNestDepth.
void check_depth(int depth);

/// `outer` with leaf i replaced by `parts[i]`.
Structure graft(const Structure& outer, std::span<const Structure> parts);

/// Makes a container. For a dict, it sorts `children` by key, in place.
Structure make_container(NestKind kind, std::string_view name, std::span<Child> children);

std::string format_nest(const Structure& structure,
                        const std::function<std::string(size_t leaf)>& format_leaf, bool as_tree);

}  // namespace detail

/// A nest without its leaves: an immutable tree that is cheap to copy and safe to share.
class Structure {
 public:
  /// A lone leaf.
  Structure() = default;

  /// The kind of the root node.
  NestKind kind() const;
  /// Whether this is a lone leaf, rather than a container.
  bool is_leaf() const { return node_ == nullptr; }
  /// The number of leaves at all depths.
  size_t leaf_count() const { return is_leaf() ? 1 : leaf_count_; }

  /// A namedtuple's or composite's name; empty for the others.
  std::string_view name() const;

  /// The number of children; 0 for a leaf.
  size_t size() const;
  /// A child. A dict's children are sorted by the bytes of their keys. Throws if out of range.
  const Structure& child(size_t index) const;

  /// The key or field name of a child; empty in a tuple or list.
  std::string_view key(size_t index) const;

  /// The index of the child with this key or field name. Throws if there is none.
  size_t index_of(std::string_view key) const;

  /// The index of a child's first leaf among the flattened leaves of this structure.
  size_t first_leaf(size_t index) const;

  /// The path to a leaf, given its index among the flattened leaves.
  Path path_of(size_t leaf) const;

  /// Whether kinds, names, keys and sizes all agree.
  bool operator==(const Structure& other) const {
    return node_ == other.node_ || deep_equals(other);
  }

 private:
  friend struct detail::StructureNode;

  bool deep_equals(const Structure& other) const;

  std::shared_ptr<const detail::StructureNode> node_;
  size_t leaf_count_ = 0;
};

/// The structure as Python would print it, with a star for each leaf: `(*, {a: *})`.
std::string to_string(const Structure& structure);
/// Writes `to_string(structure)`.
std::ostream& operator<<(std::ostream& out, const Structure& structure);

/// Options for comparing structures.
struct StructureOptions {
  /// If false, children pair up in order, whatever their containers' kinds and keys.
  bool check_types = true;
};

/// Throws if the structures differ, with the path and both sides in the message: type_mismatch for
/// a different kind of container or namedtuple, and invalid_argument for any other difference.
void assert_same_structure(const Structure& expected, const Structure& actual,
                           const StructureOptions& options = {});

}  // namespace nestrnn
