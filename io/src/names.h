#pragma once

#include <string>

#include "core/internal/check.h"

namespace nestrnn::internal {

/// "a, b, c", cut short if there are many, for a message.
template <class Names>
std::string list_names(const Names& names, size_t max_shown = 12) {
  std::string text;
  size_t count = 0;
  for (const auto& name : names) {
    if (++count <= max_shown) text += (count > 1 ? ", " : "") + printable(name);
  }
  if (count > max_shown) text += fmt::format(" and {} more", count - max_shown);
  return count == 0 ? "nothing" : text;
}

}  // namespace nestrnn::internal
