// Finding where two structures differ.
#include "nest/internal/checks.h"
#include "nest/src/structure_node.h"
#include "nestrnn/nest/shallow.h"

namespace nestrnn {
namespace {

bool same_keys(const Structure& a, const Structure& b) {
  return detail::StructureNode::of(a)->keys == detail::StructureNode::of(b)->keys;
}

// The error code if the children of two containers can't be paired up, or else nothing.
std::optional<ErrorCode> mismatch(const Structure& a, const Structure& b, bool check_types,
                                  bool check_keys) {
  const NestKind kind = a.kind();
  const bool one_kind = kind == b.kind();
  if (kind == NestKind::composite || b.kind() == NestKind::composite) {
    if (a == b) return std::nullopt;
    return one_kind ? ErrorCode::invalid_argument : ErrorCode::type_mismatch;
  }
  // A namedtuple's fields are part of its type; a dict's keys are not.
  if (check_types &&
      (!one_kind || a.name() != b.name() || (kind == NestKind::namedtuple && !same_keys(a, b)))) {
    return ErrorCode::type_mismatch;
  }
  const bool keys_differ = check_keys && one_kind && kind == NestKind::dict && !same_keys(a, b);
  if (keys_differ || a.size() != b.size()) return ErrorCode::invalid_argument;
  return std::nullopt;
}

class Comparison {
 public:
  // If `parts` is given, `expected` is a shallow structure, and `parts` receives the subtree of
  // `actual` at each of its leaves.
  Comparison(std::string_view root, const StructureOptions& options,
             std::vector<const Structure*>* parts = nullptr)
      : root_(root), options_(options), parts_(parts) {}

  void check(const Structure& expected, const Structure& actual) {
    const bool shallow = parts_ != nullptr;
    if (shallow && expected.is_leaf()) return parts_->push_back(&actual);
    if (!shallow && expected == actual) return;
    std::optional<ErrorCode> code =
        shallow ? ErrorCode::type_mismatch : ErrorCode::invalid_argument;
    if (!expected.is_leaf() && !actual.is_leaf()) {
      code = mismatch(expected, actual, options_.check_types, options_.check_types || shallow);
    }
    if (code) {
      internal::fail(*code, "{}{}: expected {}, got {}", root_, to_string(path_),
                     detail::describe_container(expected), detail::describe_container(actual));
    }
    for (size_t i = 0; i < expected.size(); ++i) {
      path_.push_back(detail::path_element(expected, i));
      check(expected.child(i), actual.child(i));
      path_.pop_back();
    }
  }

 private:
  std::string_view root_;
  StructureOptions options_;
  std::vector<const Structure*>* parts_;
  Path path_;
};

}  // namespace

void assert_same_structure(const Structure& expected, const Structure& actual,
                           const StructureOptions& options) {
  Comparison("nest", options).check(expected, actual);
}

std::vector<const Structure*> detail::subtrees_at(const Structure& shallow, const Structure& deep,
                                                  const StructureOptions& options) {
  std::vector<const Structure*> parts;
  Comparison("nest", options, &parts).check(shallow, deep);
  return parts;
}

void internal::fail_structure(std::string_view root, const Structure& expected,
                              const Structure& actual) {
  Comparison(root, {}).check(expected, actual);
}

}  // namespace nestrnn
