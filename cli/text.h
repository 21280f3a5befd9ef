// Text for a terminal.
#pragma once

#include <string>
#include <string_view>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "nestrnn/core/error.h"
#include "nestrnn/io/arrays.h"

namespace nestrnn::cli {

// For names, since they come from files.
using detail::escaped;

/// The dtype and shape, such as "float32[4,64]".
std::string brief(const Tensor& tensor);

/// The arrays' names, such as "a, b, c".
std::string names_of(const Arrays& arrays);

/// A line for each array: its name, dtype and shape, and the range of its values.
void print_arrays(const Arrays& arrays);

}  // namespace nestrnn::cli
