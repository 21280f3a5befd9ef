// Builds containers. A cell rebuilds its state on every step, so each thread caches its recent
// small containers: the same literal then costs no allocation, and compares equal by pointer.
#include <algorithm>
#include <array>

#include "core/internal/check.h"
#include "core/internal/per_thread.h"
#include "nest/src/structure_node.h"

namespace nestrnn::detail {
namespace {

using internal::fail;

constexpr size_t kMaxCachedBytes = 8192;

// The cache is 4-way set-associative, so that the literals of one cell don't evict each other.
using CacheSet = std::array<Structure, 4>;
using Cache = std::array<CacheSet, 32>;

struct Request {
  NestKind kind;
  std::string_view name;
  std::span<const Child> children;
};

size_t hash_of(const Request& request) {
  auto hash = static_cast<uint64_t>(request.kind);
  const auto mix = [&](uint64_t value) {
    hash = (hash + value + 1) * 0x9e3779b97f4a7c15 ^ hash >> 29;
  };
  const auto mix_text = [&](std::string_view text) {
    for (const char letter : text) hash = hash * 31 + static_cast<unsigned char>(letter);
  };
  mix_text(request.name);
  for (const Child& child : request.children) {
    mix_text(child.key);
    const StructureNode* node = StructureNode::of(*child.structure);
    mix(node != nullptr ? node->hash : 0);
  }
  mix(0);
  return hash ^ hash >> 32;
}

bool matches(const Structure& known, const Request& request, size_t hash) {
  const StructureNode* node = StructureNode::of(known);
  if (node == nullptr || node->hash != hash || node->kind != request.kind ||
      node->name != request.name || node->children.size() != request.children.size()) {
    return false;
  }
  for (size_t i = 0; i < request.children.size(); ++i) {
    if (has_keys(request.kind) && node->keys[i] != request.children[i].key) return false;
    if (node->children[i] != *request.children[i].structure) return false;
  }
  return true;
}

void check_distinct(const std::vector<std::string>& keys) {
  std::vector<std::string_view> sorted(keys.begin(), keys.end());
  if (!std::ranges::is_sorted(sorted)) std::ranges::sort(sorted);
  if (const auto duplicate = std::ranges::adjacent_find(sorted); duplicate != sorted.end()) {
    fail(ErrorCode::invalid_argument, "the key '{}' is given twice",
         internal::printable(*duplicate));
  }
}

Structure build(const Request& request, size_t hash) {
  auto node = std::make_shared<StructureNode>();
  node->kind = request.kind;
  node->name = request.name;
  node->hash = hash;
  node->approximate_bytes = sizeof(StructureNode) + request.name.size();
  node->depth = 1;
  size_t leaves = 0;
  for (const Child& child : request.children) {
    if (has_keys(request.kind)) node->keys.emplace_back(child.key);
    node->children.push_back(*child.structure);
    node->first_leaves.push_back(std::exchange(leaves, leaves + child.structure->leaf_count()));
    node->approximate_bytes += 64 + child.key.size();
    if (const StructureNode* inner = StructureNode::of(*child.structure)) {
      node->approximate_bytes += inner->approximate_bytes;
      node->depth = std::max(node->depth, inner->depth + 1);
    }
  }
  check_depth(node->depth);
  check_distinct(node->keys);
  return StructureNode::wrap(std::move(node), leaves);
}

}  // namespace

void check_depth(int depth) {
  if (depth > kMaxNestDepth)
    fail(ErrorCode::limit_exceeded, "a nest may be at most {} containers deep", kMaxNestDepth);
}

Structure graft(const Structure& outer, std::span<const Structure> parts) {
  if (outer.is_leaf()) return parts[0];
  std::vector<Structure> grown(outer.size());
  std::vector<Child> children(outer.size());
  for (size_t i = 0; i < outer.size(); ++i) {
    grown[i] = graft(outer.child(i), parts.subspan(outer.first_leaf(i)));
    children[i] = {outer.key(i), &grown[i], i};
  }
  return make_container(outer.kind(), outer.name(), children);
}

Structure make_container(NestKind kind, std::string_view name, std::span<Child> children) {
  if (kind == NestKind::dict) std::ranges::sort(children, {}, &Child::key);
  const Request request{kind, name, children};
  const size_t hash = hash_of(request);
  auto* cache = internal::per_thread<Cache>();
  if (cache == nullptr) return build(request, hash);

  CacheSet& set = (*cache)[hash % cache->size()];
  for (const Structure& known : set) {
    if (matches(known, request, hash)) return known;
  }
  Structure made = build(request, hash);
  if (StructureNode::of(made)->approximate_bytes <= kMaxCachedBytes) {
    std::ranges::rotate(set, set.end() - 1);
    set[0] = made;
  }
  return made;
}

}  // namespace nestrnn::detail
