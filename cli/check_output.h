// Shared with the server, which would lose its streams if it found only at shutdown that it can't
// save.
#pragma once

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <filesystem>
#include <string>
#include <vector>

#include <fmt/format.h>
#include <unistd.h>

#include "nestrnn/core/error.h"
#include "nestrnn/io/graph.h"

namespace nestrnn::cli {

/// The file's extension in lower case, with its dot.
inline std::string extension_of(const std::string& path) {
  std::string name = std::filesystem::path(path).filename().string();
  name.erase(0, name.rfind('.'));
  std::ranges::transform(name, name.begin(), [](unsigned char x) { return std::tolower(x); });
  return name;
}

/// Refuses an .npy or .npz name, for data that is always written as safetensors.
inline void check_safetensors_name(const std::string& path) {
  const std::string extension = extension_of(path);
  if (extension == ".npy" || extension == ".npz") {
    throw Error(
        ErrorCode::invalid_argument,
        fmt::format("{}: the format is safetensors, so the name can't end in {}", path, extension));
  }
}

/// Throws, before any long work, if `output` can't be written, or would replace the model, its
/// external data or another file that the command reads. An empty `output` is not checked.
inline void check_output(const std::string& output, const std::string& model,
                         const LoadOptions& options, std::vector<std::string> sources) {
  namespace fs = std::filesystem;
  if (output.empty()) return;
  const auto refuse = [&](const std::string& why) {
    throw Error(ErrorCode::io, fmt::format("{}: can't write it: {}", output, why));
  };
  std::error_code ignored;
  const fs::path given_folder = fs::path(output).parent_path();
  if (!given_folder.empty() && !fs::is_directory(given_folder, ignored))
    refuse("there is no folder " + given_folder.string());
  const bool exists = fs::exists(output, ignored);
  if (exists && !fs::is_regular_file(output, ignored)) refuse("it is not a regular file");
  if (::access(fs::weakly_canonical(fs::absolute(output), ignored).parent_path().c_str(), W_OK) !=
      0)
    refuse(std::generic_category().message(errno));
  if (!exists) return;
  if (::access(output.c_str(), W_OK) != 0) refuse(std::generic_category().message(errno));

  sources.push_back(model);
  if (is_onnx(model) && !fs::equivalent(model, output, ignored)) {
    const std::vector<std::string> data = inspect_graph(model, options).metadata.external_files;
    sources.insert(sources.end(), data.begin(), data.end());
  }
  for (const std::string& source : sources) {
    if (fs::equivalent(source, output, ignored)) {
      throw Error(ErrorCode::invalid_argument,
                  fmt::format("{}: the output would replace {}", output, source));
    }
  }
}

}  // namespace nestrnn::cli
