// How a rewrite makes a graph's new list of nodes.
#pragma once

#include <initializer_list>
#include <string>
#include <unordered_set>

#include "io/src/onnx/proto.h"

namespace nestrnn::internal::onnx {

using Attributes = decltype(NodeProto::attributes);

/// Adds every value name in the graph and its subgraphs to `names`.
void collect_names(const GraphProto& graph, std::unordered_set<std::string>& names);

/// Makes names that no value in a model has, in any of its graphs.
class FreshNames {
 public:
  explicit FreshNames(const GraphProto& graph) { collect_names(graph, taken_); }

  std::string after(std::string_view stem);

 private:
  std::unordered_set<std::string> taken_;
  int64_t count_ = 0;
};

class NodeWriter {
 public:
  /// Takes the nodes out of the graph, and will put new ones there.
  NodeWriter(GraphProto& graph, FreshNames& names);

  /// The original nodes that the outputs depend on, in topological order.
  const std::vector<NodeProto>& old_nodes() const { return old_nodes_; }

  /// Gives this name to the nodes added next, so that an error points to a node in the file.
  void set_origin(std::string name) { origin_ = std::move(name); }
  void set_origin(const NodeProto& node);

  void add(NodeProto node) { graph_.nodes.push_back(std::move(node)); }

  /// Each returns the name of the new value.
  std::string add(std::string_view op, std::initializer_list<std::string_view> inputs,
                  Attributes attributes = {}, const std::vector<std::string>& more_outputs = {});
  std::string cast(std::string_view value, int64_t type);
  std::string constant(const Tensor& value);
  std::string scalar(double value, DType dtype = DType::float32);
  std::string fresh_name() { return names_.after(origin_); }

  /// Gives the last node's result this name.
  void name_last(const std::string& name) { graph_.nodes.back().outputs[0] = name; }

 private:
  GraphProto& graph_;
  FreshNames& names_;
  std::vector<NodeProto> old_nodes_;
  std::string origin_;
};

/// The name of input `i`. Empty if the input is omitted.
inline std::string_view input_of(const NodeProto& node, size_t i) {
  return i < node.inputs.size() ? std::string_view(node.inputs[i]) : std::string_view();
}

/// Throws, with the node's label, if the attribute is no integer.
int64_t integer_attribute(const NodeProto& node, std::string_view attribute, int64_t otherwise);

/// Replaces each subgraph of the node with a copy that `edit` has changed.
template <class Edit>
void edit_subgraphs(NodeProto& node, const Edit& edit) {
  for (auto& attribute : node.attributes) {
    auto* inner = std::get_if<Subgraph>(&attribute.second);
    if (inner == nullptr) continue;
    GraphProto copy = **inner;
    edit(copy);
    *inner = std::make_shared<const GraphProto>(std::move(copy));
  }
}

}  // namespace nestrnn::internal::onnx
