// What a model's config.pbtxt asks for.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "nestrnn/serve/streams.h"

namespace nestrnn::triton {

struct Port {
  std::string name;
  std::string data_type;  // "TYPE_FP32"
  std::vector<int64_t> dims;
};

struct Config {
  std::filesystem::path file;
  LoadOptions load;
  StreamsOptions streams;  // for each instance
  std::vector<Port> inputs;
  std::vector<Port> outputs;

  /// With sequences, the time after which Triton has surely dropped an idle one.
  std::optional<std::chrono::milliseconds> forget_after;
};

/// `text` is the configuration as JSON, and `folder` is the folder of the model's version.
Config read_config(std::string_view text, const std::filesystem::path& folder);

/// Throws unless the configuration lists all the model's inputs, and one or more of its outputs.
void check_ports(const Config& config, const Model& model);

}  // namespace nestrnn::triton
