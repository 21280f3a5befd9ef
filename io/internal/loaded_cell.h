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
  // For each leaf, in order.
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
  std::vector<std::string>
      carried_names{};  // the leaves of the state that the file has no port for
};

/// A model with a delay has these two leaves of state, which are int64 [streams]: the steps so far,
/// and the steps of the whole stream, or -1 until it ends.
inline constexpr std::string_view kPositionLeaf = "state/position";
inline constexpr std::string_view kEndLeaf = "state/end";

/// As the public one. Bytes are ONNX unless they are arrays.
bool is_onnx(const FileOrBytes& source);

LoadedCell load_weights(const FileOrBytes& source, const LoadOptions& options);
LoadedCell load_graph(const FileOrBytes& source, const LoadOptions& options);

}  // namespace nestrnn::internal
