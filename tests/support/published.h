// Other people's models, which are not in this repository. NESTRNN_PUBLISHED lists folders of
// cases, separated by colons. A case is a folder with model.onnx, stream.npz (inputs and outputs,
// stacked by frame) and case.json, whose `state` maps state inputs to outputs and whose
// `stream_atol` is the tolerance.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "support/common.h"

namespace nestrnn::test {

struct Case {
  std::filesystem::path folder;
  std::filesystem::path model;
  std::vector<StatePair> state;
  double tolerance;

  /// [1, streams, ...] for each input: stream b gets frame `first + b` of the recording.
  Tensors frames(const Model& loaded, int64_t first, int64_t streams) const;
};

/// The folders in each of these, in order.
std::vector<std::filesystem::path> folders_under(const std::string& folders);

/// Those that are recordings of one stream.
std::vector<Case> cases_under(const std::string& folders);

}  // namespace nestrnn::test
