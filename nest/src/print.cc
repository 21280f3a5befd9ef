#include <ostream>

#include "core/internal/check.h"
#include "nest/src/structure_node.h"

namespace nestrnn {
namespace {

using internal::printable;

std::string title_of(const Structure& container) {
  switch (container.kind()) {
    case NestKind::tuple: return "tuple";
    case NestKind::list: return "list";
    case NestKind::dict: return "dict";
    default: return printable(container.name());
  }
}

std::string_view brackets_of(NestKind kind) {
  if (kind == NestKind::list) return "[]";
  return kind == NestKind::dict ? "{}" : "()";
}

struct Printer {
  const std::function<std::string(size_t)>& format_leaf;
  std::string text{};
  size_t next_leaf = 0;

  void line(const Structure& part) {
    if (part.is_leaf()) {
      text += format_leaf(next_leaf++);
      return;
    }
    text += printable(part.name()) + brackets_of(part.kind())[0];
    for (size_t i = 0; i < part.size(); ++i) {
      if (i > 0) text += ", ";
      if (part.kind() == NestKind::dict) text += printable(part.key(i)) + ": ";
      if (part.kind() > NestKind::dict) text += printable(part.key(i)) + "=";
      line(part.child(i));
    }
    if (part.kind() == NestKind::tuple && part.size() == 1) text += ',';
    text += brackets_of(part.kind())[1];
  }

  void tree(const Structure& part, const std::string& indent) {
    text += (part.is_leaf() ? format_leaf(next_leaf++) : title_of(part)) + '\n';
    for (size_t i = 0; i < part.size(); ++i) {
      const bool last = i + 1 == part.size();
      const auto label = detail::has_keys(part.kind()) ? printable(part.key(i)) : std::to_string(i);
      text += fmt::format("{}{} {}: ", indent, last ? "└─" : "├─", label);
      tree(part.child(i), indent + (last ? "   " : "│  "));
    }
  }
};

}  // namespace

std::string detail::format_nest(const Structure& structure,
                                const std::function<std::string(size_t)>& format_leaf,
                                bool as_tree) {
  Printer printer{format_leaf};
  as_tree ? printer.tree(structure, "") : printer.line(structure);
  return std::move(printer.text);
}

std::string detail::describe_container(const Structure& structure) {
  if (structure.is_leaf()) return "a leaf";
  if (!has_keys(structure.kind())) {
    return fmt::format("a {} of {}", title_of(structure), structure.size());
  }
  std::string keys;
  for (size_t i = 0; i < structure.size(); ++i)
    keys.append(i > 0 ? ", " : "").append(structure.key(i));
  if (structure.kind() == NestKind::dict) return fmt::format("a dict {{{}}}", printable(keys));
  const bool composite = structure.kind() == NestKind::composite;
  return fmt::format("a {}{}({})", composite ? "" : "namedtuple ", title_of(structure),
                     printable(keys));
}

std::string to_string(const Path& path) {
  std::string text;
  for (const auto& step : path) {
    const auto* key = std::get_if<std::string>(&step);
    text += key != nullptr ? fmt::format(".{}", printable(*key))
                           : fmt::format("[{}]", std::get<int64_t>(step));
  }
  return text;
}

std::string to_string(const Structure& structure) {
  return detail::format_nest(structure, [](size_t) { return "*"; }, false);
}

std::ostream& operator<<(std::ostream& out, const Structure& structure) {
  return out << to_string(structure);
}

}  // namespace nestrnn
