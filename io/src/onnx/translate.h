#pragma once

#include <string>
#include <vector>

#include "io/src/onnx/node.h"

namespace nestrnn::internal::onnx {

struct Translation {
  BoundGraph graph;
  size_t slots = 0;
  Device device{};
  int64_t max_iterations = 0;
  graph::CostLimits limits{};
};

/// All the operators and dtypes that can't be run, for a message.
std::vector<std::string> unsupported_in(const ModelProto& model);

/// Folds constants, packs weights and drops dead nodes.
Translation translate(const ModelProto& model, Target target, const Limits& limits);

/// Runs the translated graph. The frame's slots are empty afterwards, even after an error.
void evaluate_model(const Translation& translation, Frame& frame, Values& values);

}  // namespace nestrnn::internal::onnx
