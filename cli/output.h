#pragma once

#include <functional>
#include <string>

#include "check_output.h"
#include "nestrnn/io/arrays.h"

namespace nestrnn::cli {

/// Writes the arrays in the format that the path's ending names, or with no path prints a summary.
void deliver(const Arrays& arrays, const std::string& path);

/// Calls `write` with SIGINT, SIGTERM and SIGHUP blocked, so that it leaves no temporary file
/// behind.
void write_uninterrupted(const std::function<void()>& write);

}  // namespace nestrnn::cli
