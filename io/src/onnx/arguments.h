#pragma once

#include "io/src/onnx/loaded_graph.h"

namespace nestrnn::internal::onnx {

/// Appends a value for each of the graph's inputs: the given one, or a state's initial value. If
/// any other inputs are missing, it throws and lists them all.
void append_arguments(const LoadedGraph& graph, const Arrays& given, Tensors& values);

}  // namespace nestrnn::internal::onnx
