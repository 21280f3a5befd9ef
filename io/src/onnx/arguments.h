#pragma once

#include "io/src/onnx/loaded_graph.h"

namespace nestrnn::internal::onnx {

/// Appends a value for each of the graph's inputs: the one given, or what a state starts from.
/// Throws, with all their names, if others are missing.
void append_arguments(const LoadedGraph& graph, const Arrays& given, Tensors& values);

}  // namespace nestrnn::internal::onnx
