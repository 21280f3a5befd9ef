// Finds the time axis. Axis names are unreliable, so time is taken to be the axis that recurrences
// scan and windows slide over.
#pragma once

#include <span>
#include <vector>

#include "io/src/onnx/time/walk.h"

namespace nestrnn::internal::onnx {

/// One guess at the time axes, and the result of analysing the graph with it.
struct TimeCandidate {
  TimeQuery query;
  TimeAnalysis analysis;
  bool is_open = false;  // the file declares the axis without a fixed size

  /// "x=1".
  std::string text() const;
};

/// Analyses the graph for each axis that could be time, or only for the `given` axes.
std::vector<TimeCandidate> try_time_axes(const ModelProto& model, const Translation& translation,
                                         std::span<const StatePair> pairs,
                                         const std::map<std::string, int>& given);

/// The candidates most likely to be time. A scan outweighs a window, and a scan that the file's own
/// state feeds outweighs both; then a dynamic axis outweighs a fixed one. `hidden` has the labels
/// of the scans whose initial state comes from no graph input.
std::vector<const TimeCandidate*> best_candidates(std::span<const TimeCandidate> candidates,
                                                  std::span<const std::string> hidden,
                                                  bool has_pairs);

/// The labels of forward scans, along any axis, whose initial state comes from no graph input.
std::vector<std::string> scans_with_hidden_state(const GraphProto& graph);

}  // namespace nestrnn::internal::onnx
