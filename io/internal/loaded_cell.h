#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "io/internal/file_or_bytes.h"
#include "nestrnn/io/load_options.h"
#include "nestrnn/io/metadata.h"
#include "nestrnn/io/timing.h"
#include "nestrnn/rnn/cell.h"

namespace nestrnn::internal {

struct LoadedCell {
  Cell cell;
  // One name for each leaf, in order.
  std::vector<std::string> input_names;
  std::vector<std::string> output_names;
  std::vector<std::string> state_names;
  std::string description;
  std::string fingerprint;
  Device device;
  ModelMetadata metadata{};

  // For graphs.
  Timing timing{};
  std::vector<std::string> uncarried{};
  // The state leaves that are not inputs in the file.
  std::vector<std::string> carried_names{};
};

/// A model with a delay has two more state leaves, both int64 [streams]: the number of steps so
/// far, and the stream's total number of steps, which is -1 until the stream ends.
inline constexpr std::string_view kPositionLeaf = "state/position";
inline constexpr std::string_view kEndLeaf = "state/end";

/// Like the public `is_onnx`. Bytes count as ONNX unless they are npy, npz or safetensors.
bool is_onnx(const FileOrBytes& source);

LoadedCell load_weights(const FileOrBytes& source, const LoadOptions& options);
LoadedCell load_graph(const FileOrBytes& source, const LoadOptions& options);

}  // namespace nestrnn::internal
