// An ONNX file as it is stored, with only the fields that matter here.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <variant>
#include <vector>

#include "io/internal/file_or_bytes.h"
#include "nestrnn/io/graph.h"

namespace nestrnn::internal::onnx {

struct GraphProto;

using Subgraph = std::shared_ptr<const GraphProto>;
using Attribute = std::variant<std::monostate, int64_t, float, std::string, Tensor, Subgraph,
                               std::vector<int64_t>, std::vector<float>, std::vector<std::string>>;

struct NodeProto {
  std::string op;  // "[domain.]op_type[:overload]", with no domain for ONNX's own
  std::string name;
  std::vector<std::string> inputs;  // empty for one that is left out
  std::vector<std::string> outputs;
  std::map<std::string, Attribute, std::less<>> attributes;
  // In a function's body: maps an attribute to the call's attribute that supplies it
  // (ref_attr_name).
  std::map<std::string, std::string> references{};

  /// "LSTM node 'encoder'".
  std::string label() const;
  /// The attribute, or `otherwise` if it is missing. Empty if the attribute has another type.
  template <class T>
  std::optional<T> attribute_or(std::string_view attribute, const T& otherwise) const {
    const auto found = attributes.find(attribute);
    if (found == attributes.end()) return otherwise;
    const T* value = std::get_if<T>(&found->second);
    return value != nullptr ? std::optional(*value) : std::nullopt;
  }
  bool is_recurrent() const { return op == "LSTM" || op == "GRU" || op == "RNN"; }
};

/// Whether `list` contains this word or operator. Each word in `list` has a space on both sides.
inline bool is_one_of(const std::string& word, std::string_view list) {
  return list.find(" " + word + " ") != std::string_view::npos;
}
inline bool is_one_of(const NodeProto& node, std::string_view list) {
  return is_one_of(node.op, list);
}

struct ValueProto : GraphPort {
  std::vector<std::string> axis_names{};  // for each axis; empty where there is none
  bool is_tensor = false;
};

struct GraphProto {
  std::vector<NodeProto> nodes;
  std::map<std::string, Tensor> initializers;
  std::vector<ValueProto> inputs;
  std::vector<ValueProto> outputs;
};

struct ModelProto {
  GraphProto graph;
  int64_t opset = 0;
  std::set<std::string> unsupported;  // what the reader skipped, such as dtypes
  int64_t bytes = 0;                  // of its tensors
  bool has_time_operators = false;    // which only carry_state may add
  bool is_quantized = false;          // so its matmuls may hold their weights as int8
  std::string digest;                 // of the file and its external data

  // The inputs that have a default. They are among the graph's initializers, and not its inputs.
  std::vector<ValueProto> optional_inputs;

  ModelMetadata metadata;
};

ModelProto read_model(const FileOrBytes& source, const Limits& limits);

/// Throws unsupported, with the type's name, unless a TensorProto.DataType has a DType.
DType dtype_from(int64_t number);

/// Calls `visit` with each node of the graph and its subgraphs.
template <class Visit>
void for_each_node(const GraphProto& graph, const Visit& visit) {
  for (const NodeProto& node : graph.nodes) {
    visit(node);
    for (const auto& attribute : node.attributes) {
      if (const auto* inner = std::get_if<Subgraph>(&attribute.second))
        for_each_node(**inner, visit);
    }
  }
}

}  // namespace nestrnn::internal::onnx
