#pragma once

#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "io/src/onnx/proto.h"

namespace nestrnn::internal::onnx {

/// A graph with a delay has these two int64 scalars of state. The first counts the steps so far.
/// The second starts as -1. To flush a stream, set it to the number of steps that the stream has in
/// all, and give `Timing::delay` steps or more after those. The values of these steps don't matter.
inline constexpr std::string_view kPositionState = "state/position";
inline constexpr std::string_view kEndState = "state/end";

struct Carried {
  /// The new pairs, which are the graph's last inputs and outputs.
  size_t count = 0;
  /// By the input's name, where it is not zeros, with open sizes taken as 1. The graph starts from
  /// it by itself when such an input is None.
  Arrays first_state{};
  /// For each new input, its shape for one stream, which an open size need not leave at 1.
  std::map<std::string, Shape> shapes{};
  Timing timing{};
};

/// Rewrites the graph so that chunks give the result of the whole. `pairs` are carried already.
/// Throws unsupported, with the node to blame, if that can't be done.
Carried carry_state(ModelProto& model, std::span<const StatePair> pairs,
                    const LoadOptions& options);

/// The labels of the nodes that recur along time and start from no input. It is quick where there
/// are none.
std::vector<std::string> hidden_recurrences(const ModelProto& model,
                                            std::span<const StatePair> pairs, const Limits& limits);

struct HiddenWindows {
  std::vector<std::string> labels{};
  bool is_causal = false;  // so they can be carried with no delay
};

/// For a graph with state pairs and an open time axis: the windows and shifts along it whose past
/// no pair holds. None if the graph can't be carried, as where it pads each chunk by reflection.
HiddenWindows hidden_windows(const ModelProto& model, std::span<const StatePair> pairs,
                             const Limits& limits);

}  // namespace nestrnn::internal::onnx
