// Finding where two structures differ.
#include "nest/internal/checks.h"
#include "nest/src/structure_node.h"

namespace nestrnn {
namespace {

bool same_keys(const Structure& a, const Structure& b) {
  return detail::StructureNode::of(a)->keys == detail::StructureNode::of(b)->keys;
}

class Comparison {
 public:
  Comparison(std::string_view root, const StructureOptions& options)
      : root_(root), options_(options) {}

  void check(const Structure& expected, const Structure& actual) {
    if (expected == actual) return;
    const auto require_that = [&](bool ok, ErrorCode code) {
      if (ok) return;
      internal::fail(code, "{}{}: expected {}, got {}", root_, to_string(path_),
                     detail::describe_container(expected), detail::describe_container(actual));
    };
    require_that(!expected.is_leaf() && !actual.is_leaf(), ErrorCode::invalid_argument);
    if (options_.check_types) {
      require_that(expected.kind() == actual.kind() && expected.name() == actual.name(),
                   ErrorCode::type_mismatch);
      // A namedtuple's fields are part of its type; a dict's keys are not.
      require_that(same_keys(expected, actual), expected.kind() == NestKind::namedtuple
                                                    ? ErrorCode::type_mismatch
                                                    : ErrorCode::invalid_argument);
    }
    require_that(expected.size() == actual.size(), ErrorCode::invalid_argument);
    for (size_t i = 0; i < expected.size(); ++i) {
      path_.push_back(detail::step_to(expected, i));
      check(expected.child(i), actual.child(i));
      path_.pop_back();
    }
  }

 private:
  std::string_view root_;
  StructureOptions options_;
  Path path_;
};

}  // namespace

void assert_same_structure(const Structure& expected, const Structure& actual,
                           const StructureOptions& options) {
  Comparison("nest", options).check(expected, actual);
}

void internal::fail_structure(std::string_view root, const Structure& expected,
                              const Structure& actual) {
  Comparison(root, {}).check(expected, actual);
}

}  // namespace nestrnn
