#pragma once

#include <functional>
#include <string_view>

namespace nestrnn {

/// The severity of a log message, from least to most severe.
enum class LogLevel {
  debug,    ///< Detail for diagnosing a problem.
  info,     ///< Normal events.
  warning,  ///< Something may not be what the caller intended.
};

/// A function that receives the library's log messages. `message` is valid only during the call.
using LogSink = std::function<void(LogLevel level, std::string_view message)>;

/// Sends the library's messages of at least `level` to `sink`, one call at a time. With no sink,
/// which is the default, they go nowhere. Safe from any thread, but not from inside the sink.
void set_log_sink(LogSink sink, LogLevel level = LogLevel::info);

}  // namespace nestrnn
