#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace nestrnn {

/// What a model's file says about itself, under ONNX's names. A field that it lacks is empty or 0.
struct ModelMetadata {
  std::string producer_name{};
  std::string producer_version{};
  std::string domain{};
  int64_t model_version = 0;
  std::string doc_string{};
  std::string graph_name{};

  /// ONNX's `metadata_props`, or the metadata of a safetensors file.
  std::map<std::string, std::string> properties{};

  /// The paths of the files that hold a graph's external data.
  std::vector<std::string> external_files{};
};

}  // namespace nestrnn
