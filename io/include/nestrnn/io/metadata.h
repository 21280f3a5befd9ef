#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace nestrnn {

/// The metadata of a model's file, under ONNX's field names. A missing field is empty or 0.
struct ModelMetadata {
  std::string producer_name{};     ///< The tool that wrote the file, such as "pytorch".
  std::string producer_version{};  ///< The version of that tool.
  std::string domain{};            ///< The model's namespace, such as "com.example".
  int64_t model_version = 0;       ///< The author's version number for the model.
  std::string doc_string{};        ///< The author's description of the model.
  std::string graph_name{};        ///< The name of the outermost graph.

  /// ONNX's `metadata_props`, or the metadata of a safetensors file.
  std::map<std::string, std::string> properties{};

  /// The paths of the files that hold a graph's external data.
  std::vector<std::string> external_files{};
};

}  // namespace nestrnn
