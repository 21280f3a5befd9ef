#pragma once

#include <string_view>

#include "core/internal/format.h"
#include "nestrnn/core/log.h"

namespace nestrnn::internal {

bool is_logged(LogLevel level);
void write_log(LogLevel level, std::string_view message);

template <class... Args>
void log_message(LogLevel level, fmt::format_string<const Args&...> format, const Args&... args) {
  if (is_logged(level))
    write_log(level, fmt::vformat(text_of(format), fmt::make_format_args(args...)));
}

}  // namespace nestrnn::internal
