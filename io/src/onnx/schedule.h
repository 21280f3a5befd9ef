#pragma once

#include <set>
#include <string_view>
#include <vector>

#include "io/src/onnx/proto.h"

namespace nestrnn::internal::onnx {

using Names = std::set<std::string_view>;

/// The values that a node reads, with those that its subgraphs take from outside themselves.
Names names_read(const NodeProto& node);

/// The nodes that the outputs depend on, in topological order. Throws for a cycle, or for a value
/// that is defined twice.
std::vector<const NodeProto*> schedule(const GraphProto& graph);

/// Makes the node read `to` wherever it reads `from`, except in a subgraph that shadows the name.
void replace_reads(NodeProto& node, const std::string& from, const std::string& to);

}  // namespace nestrnn::internal::onnx
