#pragma once

#include <initializer_list>
#include <string>

#include "nestrnn/io/arrays.h"

namespace nestrnn::cli {

/// Throws if writing `output` would destroy one of the files that a command reads.
void check_output(const std::string& output, std::initializer_list<std::string> sources);

/// As `write_arrays`, but an interrupt waits for it, so that no temporary file is left behind.
void write_output(const std::string& path, const ArrayFile& file);

}  // namespace nestrnn::cli
