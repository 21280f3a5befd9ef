// Reading a structure.
#include <algorithm>

#include "core/internal/check.h"
#include "nest/src/structure_node.h"
#include "nestrnn/nest/nest.h"

namespace nestrnn {

using detail::describe_container;
using internal::fail;
using internal::printable;

namespace {

void check_index(const Structure& structure, size_t index) {
  if (index < structure.size()) return;
  fail(ErrorCode::invalid_argument, "{} has no child {}", describe_container(structure),
       static_cast<int64_t>(index));
}

}  // namespace

NestKind Structure::kind() const { return is_leaf() ? NestKind::leaf : node_->kind; }

std::string_view Structure::name() const { return is_leaf() ? std::string_view() : node_->name; }

size_t Structure::size() const { return is_leaf() ? 0 : node_->children.size(); }

const Structure& Structure::child(size_t index) const {
  check_index(*this, index);
  return node_->children[index];
}

std::string_view Structure::key(size_t index) const {
  check_index(*this, index);
  return node_->keys.empty() ? std::string_view() : node_->keys[index];
}

size_t Structure::first_leaf(size_t index) const {
  check_index(*this, index);
  return node_->first_leaves[index];
}

size_t Structure::index_of(std::string_view key) const {
  if (const std::optional<size_t> index = detail::find_key(*this, key)) return *index;
  fail(ErrorCode::invalid_argument, "{} has no key '{}'", describe_container(*this),
       printable(key));
}

Path Structure::path_of(size_t leaf) const {
  internal::require(leaf < leaf_count(), "a structure of {} leaves has no leaf {}", leaf_count(),
                    leaf);
  Path path;
  for (const Structure* part = this; !part->is_leaf();) {
    const std::vector<size_t>& firsts = part->node_->first_leaves;
    const size_t index = std::ranges::upper_bound(firsts, leaf) - firsts.begin() - 1;
    path.push_back(detail::path_element(*part, index));
    leaf -= firsts[index];
    part = &part->child(index);
  }
  return path;
}

bool Structure::deep_equals(const Structure& other) const {
  if (is_leaf() || other.is_leaf()) return false;
  const detail::StructureNode& a = *node_;
  const detail::StructureNode& b = *other.node_;
  return a.hash == b.hash && a.kind == b.kind && a.name == b.name && a.keys == b.keys &&
         a.children == b.children;
}

namespace detail {

std::optional<size_t> find_key(const Structure& structure, std::string_view key) {
  if (structure.is_leaf()) return std::nullopt;
  const std::vector<std::string>& keys = StructureNode::of(structure)->keys;
  const auto found = structure.kind() == NestKind::dict
                         ? std::ranges::lower_bound(keys, key, std::less<>())
                         : std::ranges::find(keys, key);
  if (found == keys.end() || *found != key) return std::nullopt;
  return found - keys.begin();
}

Path::value_type path_element(const Structure& structure, size_t index) {
  if (has_keys(structure.kind())) return std::string(structure.key(index));
  return static_cast<int64_t>(index);
}

std::pair<const Structure*, size_t> locate(const Structure& structure, const Path& path) {
  const Structure* part = &structure;
  size_t first = 0;
  try {
    for (const auto& step : path) {
      const auto* key = std::get_if<std::string>(&step);
      const size_t index = key != nullptr ? part->index_of(*key) : std::get<int64_t>(step);
      first += part->first_leaf(index);
      part = &part->child(index);
    }
  } catch (const Error& error) {
    fail(error.code(), "nest{}: {}", to_string(path), error.what());
  }
  return {part, first};
}

void fail_leaf_count(const Structure& structure, size_t count) {
  fail(ErrorCode::invalid_argument, "pack_sequence_as: expected {} leaves for {}, got {}",
       structure.leaf_count(), printable(to_string(structure)), count);
}

void fail_not_a_leaf(const Structure& structure) {
  fail(ErrorCode::invalid_argument, "expected a leaf, got {}",
       structure.is_leaf() ? "a nest that was moved from" : describe_container(structure));
}

}  // namespace detail
}  // namespace nestrnn
