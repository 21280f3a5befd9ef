// Names of axes promise nothing: time is the axis that recurrences scan and windows slide over.
#pragma once

#include <span>
#include <vector>

#include "io/src/onnx/time/walk.h"

namespace nestrnn::internal::onnx {

/// One guess at the time axes, and what came of following it.
struct TimeCandidate {
  TimeQuestion question;
  TimeAnswer answer;
  bool is_open = false;  // as the file declares it

  /// "x=1".
  std::string text() const;
};

/// Follows each axis that could be time, or just the ones that are `given`.
std::vector<TimeCandidate> try_time_axes(const ModelProto& model, const Translation& translation,
                                         std::span<const StatePair> pairs,
                                         const std::map<std::string, int>& given);

/// Those with the best claim to be time. A scan outweighs a window, and one that the file's own
/// state feeds outweighs both; then an open axis outweighs a fixed one. `hidden` has the labels of
/// the scans that start from no input.
std::vector<const TimeCandidate*> likeliest(std::span<const TimeCandidate> candidates,
                                            std::span<const std::string> hidden, bool has_pairs);

/// The labels of forward scans, along any axis, with state that starts from no input.
std::vector<std::string> scans_from_nothing(const GraphProto& graph);

}  // namespace nestrnn::internal::onnx
