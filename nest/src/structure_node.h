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
  size_t approximate_bytes = 0;  // of the whole tree
  int depth = 0;

  static const StructureNode* of(const Structure& structure) { return structure.node_.get(); }

  static Structure wrap(std::shared_ptr<const StructureNode> node, size_t leaf_count) {
    Structure structure;
    structure.node_ = std::move(node);
    structure.leaf_count_ = leaf_count;
    return structure;
  }
};

/// The index of the child with this key or field name, if there is one.
std::optional<size_t> find_key(const Structure& structure, std::string_view key);

/// The root container alone, for a message: "a tuple of 2", "a dict {a, b}".
std::string describe_container(const Structure& structure);

/// The path element that selects a child: its key, or else its index.
Path::value_type path_element(const Structure& structure, size_t index);

}  // namespace nestrnn::detail
