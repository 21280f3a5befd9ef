#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "nestrnn/io/load_options.h"
#include "nestrnn/rnn/cell.h"

namespace nestrnn::internal {

struct LoadedCell {
  Cell cell;                             // a stack, whose state has a part for each layer
  std::vector<std::string> state_names;  // "state/0/h", for each leaf in order
  std::string description;
};

LoadedCell load_weights(const std::filesystem::path& path, const LoadOptions& options);

}  // namespace nestrnn::internal
