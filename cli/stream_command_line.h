#pragma once

#include <string>

#include "nestrnn/io/graph.h"

namespace nestrnn::cli {

/// The command that streams a graph which was loaded with these options, quoted for a shell. Scalar
/// integer inputs are bound to NUMBER, for the user to fill.
std::string stream_command_line(const std::string& path, const Graph& graph,
                                const LoadOptions& options);

}  // namespace nestrnn::cli
