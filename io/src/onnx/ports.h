// The options that name a graph's inputs and outputs.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "io/src/onnx/proto.h"

namespace nestrnn::internal::onnx {

/// Throws, with the names that there are, if no input has this one.
size_t input_named(const GraphProto& graph, const std::string& name);

/// Makes an optional input the graph's last input, and returns what was its default. For any other
/// name it returns None.
Tensor drop_default(ModelProto& model, const std::string& name);

/// Makes a constant of an input, and returns it.
Tensor bind_input(ModelProto& model, const std::string& name, Tensor value);

/// Replaces each pair that holds a * with those that it matches.
std::vector<StatePair> expand_patterns(const ModelProto& model, std::span<const StatePair> pairs);

/// Makes inputs of the optional ones that are state, and returns their defaults.
Arrays take_state_defaults(ModelProto& model, std::span<const StatePair> pairs);

void check_pairs(const GraphProto& graph, std::span<const StatePair> pairs);

/// The options' time axes, counted from the front.
std::map<std::string, int> checked_time_axes(const GraphProto& graph, const LoadOptions& options);

}  // namespace nestrnn::internal::onnx
