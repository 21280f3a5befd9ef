// What a file may hold.
#include <set>

#include "io/src/onnx/operators/geometry.h"
#include "io/src/onnx/translate.h"

namespace nestrnn::internal::onnx {
namespace {

constexpr int64_t kFirstOpset = 7;
constexpr int64_t kLastOpset = 29;

}  // namespace

std::vector<std::string> unsupported_in(const ModelProto& model, Device device) {
  std::set<std::string> operators;
  for_each_node(model.graph, [&](const NodeProto& node) {
    const Operator* op = find_operator(node.op);
    const bool is_ours =
        node.op.starts_with("nestrnn.") || node.attributes.contains(Geometry::kStreamedPads);
    if (op == nullptr || (is_ours && !model.has_time_operators))
      operators.insert(printable(node.op));
    if (op != nullptr && op->cpu_only && !device.is_cpu()) operators.insert(node.op + " on a GPU");
  });
  std::vector<std::string> all(operators.begin(), operators.end());
  all.insert(all.end(), model.unsupported.begin(), model.unsupported.end());
  if (model.opset < kFirstOpset || model.opset > kLastOpset)
    all.push_back(fmt::format("opset {} (only {} to {})", model.opset, kFirstOpset, kLastOpset));
  for (const std::vector<ValueProto>* ports : {&model.graph.inputs, &model.graph.outputs}) {
    for (const ValueProto& port : *ports) {
      if (!port.is_tensor)
        all.push_back(fmt::format("'{}', which is no tensor", printable(port.name)));
    }
  }
  return all;
}

}  // namespace nestrnn::internal::onnx
