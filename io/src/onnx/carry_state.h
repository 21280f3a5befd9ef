#pragma once

#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "io/internal/loaded_cell.h"
#include "io/src/onnx/proto.h"

namespace nestrnn::internal::onnx {

/// A graph with a delay has two more state inputs, both int64 scalars. The position counts the
/// steps so far, and the end starts as -1. To flush a stream, set the end to the stream's total
/// number of steps, and then feed at least `Timing::delay` more steps, whose values don't matter.
inline constexpr std::string_view kPositionState = kPositionLeaf;
inline constexpr std::string_view kEndState = kEndLeaf;

struct Carried {
  /// The number of new state pairs, which are the graph's last inputs and outputs.
  size_t count = 0;
  /// The initial values that are not all zeros, by input name, with dynamic dimensions taken as 1.
  /// The graph uses them by itself when such an input is None.
  Arrays initial_state{};
  /// The shape of each new input for one stream. A dynamic dimension need not be 1 there.
  std::map<std::string, Shape> shapes{};
  Timing timing{};
};

/// Rewrites the graph so that running chunk by chunk gives the result of the whole sequence.
/// `pairs` are already state. If that can't be done, it throws unsupported and names the node at
/// fault.
Carried carry_state(ModelProto& model, std::span<const StatePair> pairs,
                    const LoadOptions& options);

/// The labels of the nodes that recur along time, and whose initial state comes from no graph
/// input. It is fast when there are none.
std::vector<std::string> hidden_recurrences(const ModelProto& model,
                                            std::span<const StatePair> pairs, const Limits& limits);

struct HiddenWindows {
  std::vector<std::string> labels{};
  bool is_causal = false;  // so they can be carried with no delay
};

/// For a graph with state pairs and a dynamic time axis: the windows and shifts along time whose
/// history no pair holds. Empty if the graph's state can't be carried, as when it pads each chunk
/// by reflection.
HiddenWindows hidden_windows(const ModelProto& model, std::span<const StatePair> pairs,
                             const Limits& limits);

}  // namespace nestrnn::internal::onnx
