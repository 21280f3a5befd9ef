#include "io/src/onnx/node_writer.h"

#include "core/internal/check.h"
#include "io/src/onnx/schedule.h"
#include "nestrnn/core/creation.h"

namespace nestrnn::internal::onnx {

void collect_names(const GraphProto& graph, std::unordered_set<std::string>& names) {
  for (const ValueProto& input : graph.inputs) names.insert(input.name);
  for (const ValueProto& output : graph.outputs) names.insert(output.name);
  for (const auto& initializer : graph.initializers) names.insert(initializer.first);
  for (const NodeProto& node : graph.nodes) {
    names.insert(node.inputs.begin(), node.inputs.end());
    names.insert(node.outputs.begin(), node.outputs.end());
    for (const auto& attribute : node.attributes) {
      if (const auto* inner = std::get_if<Subgraph>(&attribute.second))
        collect_names(**inner, names);
    }
  }
}

std::string FreshNames::after(std::string_view stem) {
  std::string name;
  while (name.empty() || taken_.contains(name)) name = fmt::format("{:.100}#{}", stem, count_++);
  return name;
}

NodeWriter::NodeWriter(GraphProto& graph, FreshNames& names) : graph_(graph), names_(names) {
  const std::vector<const NodeProto*> order = schedule(graph);
  old_nodes_.reserve(order.size());
  for (const NodeProto* node : order)
    old_nodes_.push_back(std::move(graph.nodes[node - graph.nodes.data()]));
  graph.nodes.clear();
}

void NodeWriter::set_origin(const NodeProto& node) {
  origin_ = node.name.empty() && !node.outputs.empty() ? node.outputs.back() : node.name;
}

std::string NodeWriter::add(std::string_view op, std::initializer_list<std::string_view> inputs,
                            Attributes attributes, const std::vector<std::string>& more_outputs) {
  add({std::string(op),
       origin_,
       std::vector<std::string>(inputs.begin(), inputs.end()),
       {fresh_name()},
       std::move(attributes)});
  std::vector<std::string>& outputs = graph_.nodes.back().outputs;
  outputs.insert(outputs.end(), more_outputs.begin(), more_outputs.end());
  return outputs[0];
}

std::string NodeWriter::cast(std::string_view value, int64_t type) {
  return add("Cast", {value}, {{"to", type}});
}

std::string NodeWriter::constant(const Tensor& value) {
  std::string name = fresh_name();
  graph_.initializers[name] = value;
  return name;
}

std::string NodeWriter::scalar(double value, DType dtype) {
  return constant(full({}, value, dtype));
}

int64_t integer_attribute(const NodeProto& node, std::string_view attribute, int64_t otherwise) {
  const std::optional<int64_t> value = node.attribute_or(attribute, otherwise);
  if (!value)
    fail(ErrorCode::invalid_argument, "{}: the attribute {} has the wrong type", node.label(),
         attribute);
  return *value;
}

}  // namespace nestrnn::internal::onnx
