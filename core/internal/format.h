// Includes as little of fmt as each version allows, since the whole library is slow to compile.
#pragma once

#include <fmt/core.h>

#if FMT_VERSION >= 110000
#include <fmt/format.h>
#endif

namespace nestrnn::internal {

/// The text of a format string that has been checked.
template <class Format>
fmt::string_view text_of(const Format& format) {
#if FMT_VERSION >= 100000
  return format.get();
#else
  return format;
#endif
}

}  // namespace nestrnn::internal
