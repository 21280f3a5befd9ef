// Nests as text, for any leaf type that a stream can print.
#pragma once

#include <ostream>
#include <sstream>
#include <string>

#include "nestrnn/nest/nest.h"

namespace nestrnn {

namespace detail {
template <class T>
std::string format_nest(const Nest<T>& nest, bool as_tree) {
  const auto format_leaf = [&](size_t leaf) {
    std::ostringstream text;
    text << std::boolalpha << nest.leaves()[leaf];
    return text.str();
  };
  return format_nest(nest.structure(), format_leaf, as_tree);
}
}  // namespace detail

/// The nest on one line, much as Python prints it: "(1, {a: 2}, Point(x=3, y=4))".
template <class T>
std::string to_string(const Nest<T>& nest) {
  return detail::format_nest(nest, false);
}

/// The nest drawn as a tree, with a line for each container and leaf.
template <class T>
std::string to_tree(const Nest<T>& nest) {
  return detail::format_nest(nest, true);
}

/// Writes `to_string(nest)`.
template <class T>
std::ostream& operator<<(std::ostream& out, const Nest<T>& nest) {
  return out << to_string(nest);
}

}  // namespace nestrnn
