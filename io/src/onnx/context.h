// Context: the last values along an input's last axis, kept as state and put before the next chunk.
#pragma once

#include <map>
#include <span>
#include <string>

#include "io/src/onnx/proto.h"

namespace nestrnn::internal::onnx {

/// Throws unless each input named in `context` can have a context of that size.
void check_context(const GraphProto& graph, std::span<const StatePair> pairs,
                   const std::map<std::string, int64_t>& context);

/// Adds the input "state/context/NAME" and the output that feeds it, before the last `carried`
/// inputs and outputs.
void add_context(ModelProto& model, const std::string& name, int64_t size, const Timing& timing,
                 size_t carried);

}  // namespace nestrnn::internal::onnx
