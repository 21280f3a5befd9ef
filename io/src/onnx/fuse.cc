#include "io/src/onnx/fuse.h"

#include <unordered_map>

namespace nestrnn::internal::onnx {

void fuse(GraphProto& graph) {
  const auto is_plain = [](const NodeProto& node, std::string_view op, size_t inputs) {
    return node.op == op && node.inputs.size() == inputs && node.outputs.size() == 1 &&
           node.attributes.empty();
  };
  std::unordered_map<std::string_view, std::string_view> sigmoid_of;  // by its output
  for (NodeProto& node : graph.nodes) {
    if (is_plain(node, "Sigmoid", 1)) sigmoid_of[node.outputs[0]] = node.inputs[0];
    for (const size_t side : {0, 1}) {
      if (!is_plain(node, "Mul", 2)) break;
      const auto found = sigmoid_of.find(node.inputs[side]);
      if (found == sigmoid_of.end() || found->second != node.inputs[1 - side]) continue;
      node.op = "Swish";
      node.inputs = {std::string(found->second)};
    }
  }
}

}  // namespace nestrnn::internal::onnx
