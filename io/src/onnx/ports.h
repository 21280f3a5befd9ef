// The options that name a graph's inputs and outputs.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "io/src/onnx/proto.h"

namespace nestrnn::internal::onnx {

/// The index of the input with this name. If there is none, it throws and lists the inputs.
size_t input_named(const GraphProto& graph, const std::string& name);

/// Turns an optional input into the graph's last required input, and returns its default. For any
/// other name it returns None.
Tensor drop_default(ModelProto& model, const std::string& name);

/// Turns an input into a constant, and returns the constant.
Tensor bind_input(ModelProto& model, const std::string& name, Tensor value);

/// Replaces each pair that holds a * with those that it matches.
std::vector<StatePair> expand_patterns(const ModelProto& model, std::span<const StatePair> pairs);

/// Turns the optional inputs that are state into required inputs, and returns their defaults.
Arrays take_state_defaults(ModelProto& model, std::span<const StatePair> pairs);

void check_pairs(const GraphProto& graph, std::span<const StatePair> pairs);

/// The options' time axes, with negative axes made non-negative.
std::map<std::string, int> checked_time_axes(const GraphProto& graph, const LoadOptions& options);

}  // namespace nestrnn::internal::onnx
