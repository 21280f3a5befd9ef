#pragma once

#include <string>
#include <vector>

#include "io/src/onnx/node.h"

namespace nestrnn::internal::onnx {

struct Lowered {
  Program program;
  size_t slots = 0;
  Device device{};
  int64_t max_iterations = 0;
};

/// All the operators and dtypes that can't be run on this device, for a message.
std::vector<std::string> unsupported_in(const ModelProto& model, Device device);

/// Folds constants, packs weights and drops dead nodes.
Lowered lower(const ModelProto& model, Target target, const Limits& limits);

/// Runs it, and leaves the frame's slots empty, whatever happens.
void run_lowered(const Lowered& lowered, Frame& frame, Values& values);

}  // namespace nestrnn::internal::onnx
