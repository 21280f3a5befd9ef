#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "nestrnn/nest/structure.h"

namespace nestrnn::detail {

/// A container. A leaf has no node, so that handling one touches no reference count.
struct StructureNode {
  NestKind kind = NestKind::tuple;
  std::string name;
  std::vector<std::string> keys;  // none in a tuple or list
  std::vector<Structure> children;
  std::vector<size_t> first_leaves;
  size_t hash = 0;
  size_t weight = 0;  // roughly the bytes of the whole tree
  int depth = 0;

  static const StructureNode* of(const Structure& structure) { return structure.node_.get(); }

  static Structure wrap(std::shared_ptr<const StructureNode> node, size_t leaf_count) {
    Structure structure;
    structure.node_ = std::move(node);
    structure.leaf_count_ = leaf_count;
    return structure;
  }
};

/// The child with this key or field name.
std::optional<size_t> find_key(const Structure& structure, std::string_view key);

/// The container alone, for a message: "a tuple of 2", "a dict {a, b}".
std::string describe_container(const Structure& structure);

/// What leads to a child in a path.
Path::value_type step_to(const Structure& structure, size_t index);

}  // namespace nestrnn::detail
