#pragma once

#include <string>

#include "core/internal/check.h"

namespace nestrnn::internal {

/// "a, b, c", cut short if there are many, for a message.
template <class Names>
std::string list_names(const Names& names) {
  constexpr size_t kMostShown = 12;
  std::string text;
  size_t count = 0;
  for (const auto& name : names) {
    if (++count <= kMostShown) text += (count > 1 ? ", " : "") + printable(name);
  }
  if (count > kMostShown) text += fmt::format(" and {} more", count - kMostShown);
  return count == 0 ? "nothing" : text;
}

}  // namespace nestrnn::internal
