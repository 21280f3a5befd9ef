// 16-bit floats and integers of up to 16 bits are held as float32, and uint32 as int64. Casts at
// the graph's inputs and outputs keep the dtypes that the file declares. Integer arithmetic is done
// in int32, and then wraps. So no operator but Cast sees a narrow dtype.
#include <algorithm>
#include <cmath>

#include "core/internal/check.h"
#include "core/internal/tensor_access.h"
#include "io/src/elements.h"
#include "io/src/onnx/canonical.h"
#include "io/src/onnx/dtypes/passes.h"
#include "nestrnn/core/elementwise.h"

namespace nestrnn::internal::onnx {
namespace {

using Types = std::vector<int64_t>;

struct Held {
  int64_t type = 0;    // as the file declares it
  std::string name{};  // of the widened copy, if there is one
  Tensor constant{};
};

using Scope = Scoped<Held>;

bool is_narrow(int64_t type) { return element_type(type).is_narrow(); }
int64_t held_type(int64_t type) {
  return is_narrow(type) ? type_number(element_type(type).held_as()) : type;
}

// Whether a cast from `from` to `to` is lossless.
bool is_lossless_cast(const ElementType& to, const ElementType& from) {
  if (&to == &from || from.dtype == DType::boolean) return true;
  if (!from.is_narrow_integer()) return false;
  if (!to.is_narrow_integer()) return from.bits <= 8;
  return to.lowest() <= from.lowest() && to.highest() >= from.highest();
}

// Rounds `value` to a 16-bit float, or wraps it to a narrow integer, and casts the result to the
// dtype that holds that type.
void write_narrowed(NodeWriter& out, std::string value, int64_t number, bool is_integer) {
  const ElementType& type = element_type(number);
  if (type.is_narrow_integer() && !(is_integer && type.dtype)) value = out.cast(value, kInt64Type);
  if (type.dtype) {
    value = out.cast(value, number);
  } else {
    const std::string lowest = out.scalar(static_cast<double>(type.lowest()), DType::int64);
    const std::string count = out.scalar(std::ldexp(1, type.bits), DType::int64);
    value = out.add("Add", {out.add("Mod", {out.add("Sub", {value, lowest}), count}), lowest});
  }
  out.cast(value, held_type(number));
}

class Widener {
 public:
  Widener(ModelProto& model, const std::vector<std::pair<Tensor, int64_t>>& widened)
      : model_(model) {
    for (const auto& [tensor, type] : widened) types_[TensorAccess::pointer(tensor)] = type;
  }

  bool has_narrow_values(const GraphProto& graph) const {
    const auto is_narrow_port = [](const ValueProto& port) {
      return is_narrow(type_number(port.spec.dtype()));
    };
    const auto is_narrow_attribute = [&](const auto& attribute) {
      const auto& [name, value] = attribute;
      if (const auto* inner = std::get_if<Subgraph>(&value)) return has_narrow_values(**inner);
      if (const auto* tensor = std::get_if<Tensor>(&value)) return is_narrow(type_of(*tensor));
      const auto* type = std::get_if<int64_t>(&value);
      return type != nullptr && (name == "to" || name.ends_with("type")) &&
             element_type(*type).kind != ElementType::Kind::native;
    };
    return std::ranges::any_of(graph.inputs, is_narrow_port) ||
           std::ranges::any_of(graph.outputs, is_narrow_port) ||
           std::ranges::any_of(graph.initializers,
                               [&](const auto& it) { return is_narrow(type_of(it.second)); }) ||
           std::ranges::any_of(graph.nodes, [&](const NodeProto& node) {
             return std::ranges::any_of(node.attributes, is_narrow_attribute);
           });
  }

  void widen_model(FreshNames& names) {
    names_ = &names;
    GraphProto& graph = model_.graph;
    NodeWriter out(graph, names);
    Scope scope;
    std::set<std::string> ports;  // the narrow ones
    for (const auto* list : {&graph.inputs, &model_.optional_inputs, &graph.outputs}) {
      for (const ValueProto& port : *list) {
        const int64_t type = type_number(port.spec.dtype());
        const bool is_given = list != &graph.outputs || graph.initializers.contains(port.name);
        if (is_narrow(type)) ports.insert(port.name);
        if (!is_given) continue;
        out.set_origin(port.name);
        scope.facts[port.name] = {type, is_narrow(type) ? out.cast(port.name, kFloat32Type) : ""};
      }
    }
    std::map<std::string, int64_t> narrow_outputs;  // the narrow outputs that nodes produce
    for (const ValueProto& port : graph.outputs) {
      if (ports.contains(port.name) && !scope.facts.contains(port.name))
        narrow_outputs[port.name] = type_number(port.spec.dtype());
    }
    widen_initializers(graph, scope);
    for (const NodeProto& node : out.old_nodes()) {
      NodeProto copy = node;
      out.set_origin(node);
      std::vector<std::pair<std::string, std::string>> renamed;
      for (std::string& output : copy.outputs) {
        if (!narrow_outputs.contains(output)) continue;
        if (copy.name.empty()) copy.name = node.outputs.back();
        renamed.emplace_back(output, out.fresh_name());
        output = renamed.back().second;
      }
      widen_node(std::move(copy), scope, out);
      for (const auto& [port, held] : renamed) {
        scope.facts[port] = {scope.at(held).type, held};
        out.cast(held, narrow_outputs[port]);
        out.name_last(port);
      }
    }
  }

 private:
  int64_t type_of(const Tensor& tensor) const {
    if (!tensor.defined()) return 0;
    const auto found = types_.find(TensorAccess::pointer(tensor));
    return found != types_.end() ? found->second : type_number(tensor.dtype());
  }

  // Returns the tensor's original type.
  int64_t widen_tensor(Tensor& tensor) const {
    const int64_t type = type_of(tensor);
    if (is_narrow(type)) tensor = cast(tensor, element_type(type).held_as());
    return type;
  }

  // Initializers that are already in the scope are graph inputs or outputs, and stay as they are.
  void widen_initializers(GraphProto& graph, Scope& scope) const {
    for (auto& [name, tensor] : graph.initializers) {
      if (scope.facts.contains(name)) continue;
      const int64_t type = widen_tensor(tensor);
      scope.facts[name] = {type, "", tensor};
    }
  }

  // Returns the types of the subgraph's outputs. `given` has its input types, aligned at the end.
  Types widen_subgraph(GraphProto& graph, const Scope& outer, std::span<const int64_t> given) {
    NodeWriter out(graph, *names_);
    Scope scope{&outer};
    const auto widen_port = [](ValueProto& port) {
      const DType dtype = dtype_from(held_type(type_number(port.spec.dtype())));
      port.spec =
          port.spec.has_rank() ? TensorSpec(port.spec.shape(), dtype) : TensorSpec::any_rank(dtype);
    };
    for (size_t left = graph.inputs.size(); ValueProto & port : graph.inputs) {
      scope.facts[port.name] = {left <= given.size() ? given[given.size() - left] : kBoolType};
      widen_port(port);
      --left;
    }
    widen_initializers(graph, scope);
    for (const NodeProto& node : out.old_nodes()) {
      out.set_origin(node);
      widen_node(node, scope, out);
    }
    Types types;
    types.reserve(graph.outputs.size());
    for (ValueProto& port : graph.outputs) {
      const Held held = scope.at(port.name);
      types.push_back(held.type);
      if (!held.name.empty()) port.name = held.name;
      widen_port(port);
    }
    return types;
  }

  void widen_node(NodeProto node, Scope& scope, NodeWriter& out) {
    Types inputs;
    inputs.reserve(node.inputs.size());
    for (std::string& input : node.inputs) {
      const Held held = scope.at(input);
      inputs.push_back(held.type);
      if (!held.name.empty()) input = held.name;
    }
    std::optional<Types> inner;
    edit_subgraphs(node, [&](GraphProto& graph) {
      Types given = inputs;
      if (node.op == "Loop" && !given.empty()) given[0] = kInt64Type;
      inner = widen_subgraph(graph, scope, given);
    });
    int64_t of_value = 0;
    if (const auto value = node.attributes.find("value"); value != node.attributes.end()) {
      if (auto* tensor = std::get_if<Tensor>(&value->second)) of_value = widen_tensor(*tensor);
    }

    Types outputs(node.outputs.size(), of_value);
    for (size_t i = 0; i < outputs.size(); ++i) {
      const size_t body_output = node.op == "Loop" ? i + 1 : i;
      if (inner && body_output < inner->size()) outputs[i] = (*inner)[body_output];
      if (outputs[i] == 0) outputs[i] = output_type(node, inputs, i);
      note_if_unsupported(outputs[i]);
      if (!node.outputs[i].empty()) scope.facts[node.outputs[i]] = {outputs[i]};
    }
    if (inner ||
        (std::ranges::none_of(inputs, is_narrow) && std::ranges::none_of(outputs, is_narrow))) {
      out.add(std::move(node));
    } else if (is_one_of(node, " Cast CastLike ") && !inputs.empty() && outputs.size() == 1) {
      write_cast(std::move(node), inputs[0], outputs[0], scope, out);
    } else {
      write_operator(std::move(node), inputs, outputs, out);
    }
  }

  void note_if_unsupported(int64_t type) {
    try {
      if (type != 0) supported_type(type);
    } catch (const Error& error) {
      model_.unsupported.insert(error.what());
    }
  }

  static void write_cast(NodeProto node, int64_t from, int64_t to, Scope& scope, NodeWriter& out) {
    if (!is_narrow(to)) return out.add(std::move(node));
    const ElementType& type = element_type(to);
    const std::string& x = node.inputs[0];
    if (const Tensor constant = scope.at(x).constant;
        constant.defined() && type.dtype && is_floating(*type.dtype)) {
      // A mixed-precision export casts its weights, which the fusing passes want as they are.
      const Tensor rounded = cast(cast(constant, *type.dtype), DType::float32);
      scope.facts[node.outputs[0]].constant = rounded;
      out.add("Identity", {out.constant(rounded)});
    } else if (!is_lossless_cast(type, element_type(from))) {
      write_narrowed(out, x, to, false);
    } else if (held_type(from) == held_type(to)) {
      out.add("Identity", {x});
    } else {
      out.cast(x, held_type(to));
    }
    out.name_last(node.outputs[0]);
  }

  void write_operator(NodeProto node, const Types& inputs, const Types& outputs, NodeWriter& out) {
    if (node.op == "BitCast") model_.unsupported.insert("BitCast of halves or small integers");
    const bool computes = !takes_held_integers(node);
    const auto needs_integers = [&](int64_t type) {
      return computes && element_type(type).is_narrow_integer();
    };
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (needs_integers(inputs[i]) && held_type(inputs[i]) == kFloat32Type)
        node.inputs[i] = out.cast(node.inputs[i], kInt32Type);
    }
    if (node.op == "com.microsoft.MatMulNBits" && inputs.size() > 3 && inputs[3] == kUint8Type)
      node.attributes["nestrnn.packed_zero_points"] = int64_t{1};
    if (is_one_of(node, " QLinearMatMul QuantizeLinear com.microsoft.QGemm ")) {
      node.attributes["output_dtype"] = outputs[0];  // for its range
    } else {
      for (const std::string_view name : {"dtype", "output_dtype", "output_datatype"}) {
        if (const int64_t type = integer_attribute(node, name, 0); is_narrow(type))
          node.attributes[std::string(name)] = needs_integers(type) ? kInt64Type : held_type(type);
      }
    }

    const std::vector<std::string> names = node.outputs;
    for (size_t i = 0; i < names.size(); ++i) {
      if (needs_integers(outputs[i]) && !names[i].empty()) node.outputs[i] = out.fresh_name();
    }
    const std::vector<std::string> wide = node.outputs;
    out.add(std::move(node));
    for (size_t i = 0; i < names.size(); ++i) {
      if (wide[i] == names[i]) continue;
      write_narrowed(out, wide[i], outputs[i], true);
      out.name_last(names[i]);
    }
  }

  ModelProto& model_;
  FreshNames* names_ = nullptr;
  std::map<const void*, int64_t> types_;
};

bool has_quantized_nodes(const GraphProto& graph) {
  bool has_any = false;
  for_each_node(graph, [&](const NodeProto& node) {
    has_any = has_any || node.op.ends_with("uantizeLinear") || node.op.ends_with("Integer") ||
              is_expanded(node.op) ||
              is_one_of(node, " QLinearMatMul com.microsoft.MatMulIntegerToFloat ");
  });
  return has_any;
}

}  // namespace

void widen_dtypes(ModelProto& model, const std::vector<std::pair<Tensor, int64_t>>& widened,
                  const Limits& limits) {
  Widener widener(model, widened);
  model.is_quantized = has_quantized_nodes(model.graph);
  if (!model.is_quantized && !widener.has_narrow_values(model.graph)) return;
  const LoadBudget budget(limits);
  FreshNames names(model.graph);
  if (model.is_quantized) expand_quantized(model, names);
  widener.widen_model(names);
}

}  // namespace nestrnn::internal::onnx
