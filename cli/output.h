#pragma once

#include <functional>
#include <initializer_list>
#include <string>

#include "nestrnn/io/arrays.h"

namespace nestrnn::cli {

/// Throws, before any long work, if `output` has no folder or would replace one of the files that a
/// command reads.
void check_output(const std::string& output, std::initializer_list<std::string> sources);

/// Writes the arrays in the format that the path's ending names, or with no path prints a summary.
void deliver(const Arrays& arrays, const std::string& path);

/// Calls `write` with interrupts held back, so that it leaves no temporary file behind.
void write_whole(const std::function<void()>& write);

}  // namespace nestrnn::cli
