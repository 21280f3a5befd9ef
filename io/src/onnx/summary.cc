#include "core/internal/check.h"
#include "io/src/onnx/find_state.h"
#include "io/src/onnx/translate.h"

namespace nestrnn {

using namespace internal;
using namespace internal::onnx;

namespace {

std::vector<StatePair> likely_state(const ModelProto& model) {
  try {
    return find_state(model, {}, {}).pairs;
  } catch (const Error&) {
    return {};  // a graph that is damaged or has too many ports still has a summary
  }
}

std::string describe_node(const NodeProto& node) {
  std::string text = node.label();
  for (const auto& [name, value] : node.attributes) {
    if (name == "direction" && std::holds_alternative<std::string>(value))
      text += ", " + printable(std::get<std::string>(value));
    if (name == "hidden_size" && std::holds_alternative<int64_t>(value))
      text += fmt::format(", {} units", std::get<int64_t>(value));
  }
  return text;
}

}  // namespace

GraphSummary inspect_graph(const std::filesystem::path& path, const LoadOptions& options) {
  const ModelProto model =
      with_context(printable(path.string()), [&] { return read_model({path}, options.limits); });
  const GraphProto& graph = model.graph;
  GraphSummary summary{
      .opset = model.opset,
      .inputs = {graph.inputs.begin(), graph.inputs.end()},
      .outputs = {graph.outputs.begin(), graph.outputs.end()},
      .unsupported = unsupported_in(model),
      .likely_state = likely_state(model),
      .optional_inputs = {model.optional_inputs.begin(), model.optional_inputs.end()},
      .metadata = model.metadata};
  for_each_node(graph, [&](const NodeProto& node) {
    if (node.is_recurrent()) summary.recurrent_nodes.push_back(describe_node(node));
  });
  return summary;
}

}  // namespace nestrnn
