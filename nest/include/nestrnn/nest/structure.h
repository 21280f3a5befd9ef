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

/// For `composite`, see `expand_composites`.
enum class NestKind : uint8_t { leaf, tuple, list, dict, namedtuple, composite };

/// Containers nest at most this deep.
inline constexpr int kMaxNestDepth = 256;

/// The way to a part of a nest: indices into tuples and lists, keys of dicts, and field names.
using Path = std::vector<std::variant<int64_t, std::string>>;

/// "[1].c".
std::string to_string(const Path& path);

class Structure;

namespace detail {

struct StructureNode;

/// A child of a container that is being made. `origin` is the caller's own.
struct Child {
  std::string_view key;
  const Structure* structure;
  size_t origin;
};

constexpr bool has_keys(NestKind kind) { return kind >= NestKind::dict; }

/// Throws past kMaxNestDepth.
void check_depth(int depth);

/// `outer` with a structure in the place of each leaf.
Structure graft(const Structure& outer, std::span<const Structure> parts);

/// Sorts the children of a dict, in place.
Structure make_container(NestKind kind, std::string_view name, std::span<Child> children);

std::string format_nest(const Structure& structure,
                        const std::function<std::string(size_t leaf)>& format_leaf, bool as_tree);

}  // namespace detail

/// A nest without its leaves: an immutable tree that is cheap to copy and safe to share.
class Structure {
 public:
  /// A lone leaf.
  Structure() = default;

  NestKind kind() const;
  bool is_leaf() const { return node_ == nullptr; }
  size_t leaf_count() const { return is_leaf() ? 1 : leaf_count_; }

  /// A namedtuple's or composite's name; empty for the others.
  std::string_view name() const;

  /// The number of children. Those of a dict are in the order of their keys' bytes.
  size_t size() const;
  const Structure& child(size_t index) const;

  /// The key or field name of a child; empty in a tuple or list.
  std::string_view key(size_t index) const;

  /// The child with this key or field name. Throws if there is none.
  size_t index_of(std::string_view key) const;

  /// Where a child's leaves start among those of this structure.
  size_t first_leaf(size_t index) const;

  /// The path to a leaf, given its place among the flattened leaves.
  Path path_of(size_t leaf) const;

  /// Whether kinds, names, keys and sizes all agree.
  bool operator==(const Structure& other) const {
    return node_ == other.node_ || equals_slowly(other);
  }

 private:
  friend struct detail::StructureNode;

  bool equals_slowly(const Structure& other) const;

  std::shared_ptr<const detail::StructureNode> node_;
  size_t leaf_count_ = 0;
};

/// As Python would print it, with a star for each leaf: "(*, {a: *})".
std::string to_string(const Structure& structure);
std::ostream& operator<<(std::ostream& out, const Structure& structure);

struct StructureOptions {
  /// Without it, children pair up in order, whatever their containers' kinds and keys.
  bool check_types = true;
};

/// Throws, with the path and both sides: type_mismatch for another kind of container or namedtuple,
/// and invalid_argument for any other difference.
void assert_same_structure(const Structure& expected, const Structure& actual,
                           const StructureOptions& options = {});

}  // namespace nestrnn
