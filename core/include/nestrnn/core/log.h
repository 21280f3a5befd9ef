#pragma once

#include <functional>
#include <string_view>

namespace nestrnn {

enum class LogLevel { debug, info, warning };

using LogSink = std::function<void(LogLevel level, std::string_view message)>;

/// Sends the library's messages of at least `level` to `sink`, one call at a time. With no sink,
/// which is the default, they go nowhere. Safe from any thread, but not from inside the sink.
void set_log_sink(LogSink sink, LogLevel level = LogLevel::info);

}  // namespace nestrnn
