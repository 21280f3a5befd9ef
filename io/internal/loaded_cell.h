#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "nestrnn/io/load_options.h"
#include "nestrnn/rnn/cell.h"

namespace nestrnn::internal {

struct LoadedCell {
  Cell cell;
  // For each leaf, in order.
  std::vector<std::string> input_names;
  std::vector<std::string> output_names;
  std::vector<std::string> state_names;
  std::string description;
  std::string fingerprint;
  Device device;
};

LoadedCell load_weights(const std::filesystem::path& path, const LoadOptions& options);
LoadedCell load_graph(const std::filesystem::path& path, const LoadOptions& options);

}  // namespace nestrnn::internal
