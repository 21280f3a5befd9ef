#pragma once

#include <functional>
#include <initializer_list>
#include <string>

namespace nestrnn::cli {

/// Throws, before any long work, if `output` has no folder or would replace one of the files that a
/// command reads.
void check_output(const std::string& output, std::initializer_list<std::string> sources);

/// Calls `write` with interrupts held back, so that it leaves no temporary file behind.
void write_whole(const std::function<void()>& write);

}  // namespace nestrnn::cli
