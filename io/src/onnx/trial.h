// Runs of a graph on random values, for carry_state.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "io/src/onnx/translate.h"

namespace nestrnn::internal::onnx {

/// For each input, its time axis if it has one.
using TimeAxes = std::vector<std::optional<int>>;

/// What each node of the outermost graph, by its place, took and gave in one run.
struct Trial {
  std::map<int, std::vector<Tensor>> taken;
  std::map<int, std::vector<Tensor>> given;  // None for an output that nothing reads
  std::vector<Tensor> outputs;
};

Trial run_trial(const Translation& translation, const std::vector<Tensor>& inputs);

/// With `steps` on the time axes, and `others` on the other open ones.
std::vector<Tensor> random_inputs(const std::vector<ValueProto>& inputs, const TimeAxes& time,
                                  int64_t steps, int64_t others);

/// Whether the step, on these inputs, keeps all of a first one that is far longer on the axes where
/// it differs from `shorter`. A view makes that free for a Slice.
bool keeps_any_length(const BoundNode& step, const std::vector<Tensor>& inputs,
                      const Shape& shorter);

/// Whether the chunks are the whole in pieces, or the last is the same as the whole, as a final
/// state is. Unless `in_order`, the pieces may lie in any way, as where steps and rows share an
/// axis.
bool makes_up(const std::vector<Tensor>& chunks, const Tensor& whole, bool in_order);

}  // namespace nestrnn::internal::onnx
