#include "io/src/onnx/functions.h"

#include <algorithm>
#include <array>
#include <unordered_map>

#include "core/internal/check.h"
#include "io/src/onnx/schedule.h"

namespace nestrnn::internal::onnx {
namespace {

// A function may import a different opset from its model only if none of its operators changes
// between the two. Most changes show in a node's inputs and attributes, and so are handled anyway.
// This lists the changes that don't show, with the opset that introduced each.
constexpr auto kChangesOfMeaning =
    std::to_array<std::pair<std::string_view, int64_t>>({{"DFT", 20},
                                                         {"GroupNormalization", 21},
                                                         {"Hardmax", 13},
                                                         {"LogSoftmax", 13},
                                                         {"OneHot", 11},
                                                         {"Resize", 11},
                                                         {"Scan", 9},
                                                         {"Softmax", 13}});

// One call of a function. The model's own graph has none.
struct Call {
  const Call* caller;
  const NodeProto& node;
  const FunctionProto& function;
  std::string path;    // the prefix of each inlined node's name
  std::string suffix;  // the suffix of each local value's name
  Names omitted{};     // outputs that nothing reads
};

// Maps the value names of one graph to their names after inlining.
struct Scope {
  const Scope* outer = nullptr;   // the graph around a subgraph
  const Scope* origin = nullptr;  // the scope of the calling node
  const Call* call = nullptr;
  std::unordered_map<std::string_view, std::string> names{};

  std::string operator()(const std::string& name) const {
    if (call == nullptr || name.empty()) return name;
    for (const Scope* scope = this; scope != nullptr; scope = scope->outer) {
      if (const auto found = scope->names.find(name); found != scope->names.end())
        return found->second;
    }
    return name + call->suffix;
  }
};

template <class Visit>
void for_each_definition(const GraphProto& graph, const Visit& visit) {
  for (const ValueProto& input : graph.inputs) visit(input.name);
  for (const auto& initializer : graph.initializers) visit(initializer.first);
  for (const NodeProto& node : graph.nodes) std::ranges::for_each(node.outputs, visit);
}

size_t bytes_in(const Attribute& value) {
  if (const auto* text = std::get_if<std::string>(&value)) return text->size();
  if (const auto* list = std::get_if<std::vector<int64_t>>(&value)) return 8 * list->size();
  if (const auto* list = std::get_if<std::vector<float>>(&value)) return 4 * list->size();
  size_t bytes = 0;
  if (const auto* list = std::get_if<std::vector<std::string>>(&value)) {
    for (const std::string& text : *list) bytes += sizeof(std::string) + text.size();
  }
  return bytes;  // tensors are shared
}

class Inliner {
 public:
  Inliner(ModelProto& model, const FindFunction& find, ReadBudget& budget, const Limits& limits)
      : model_(model), find_(find), budget_(budget), limits_(limits) {
    note_suffixes(model.graph);
  }

  GraphProto expand(const GraphProto& graph, const Scope& outer, int64_t depth) {
    if (depth > limits_.max_depth) {
      fail(ErrorCode::limit_exceeded, "subgraphs are nested more than {} deep (max_depth)",
           limits_.max_depth);
    }
    Scope scope{&outer, outer.origin, outer.call};
    if (scope.call != nullptr) {
      // A subgraph's own values hide the function's ports.
      for_each_definition(
          graph, [&](const std::string& name) { scope.names[name] = name + scope.call->suffix; });
    }
    GraphProto result{{}, {}, graph.inputs, graph.outputs};
    for (std::vector<ValueProto>* ports : {&result.inputs, &result.outputs}) {
      for (ValueProto& port : *ports) {
        port.name = rename(port.name, scope);
        for (const std::string& axis : port.axis_names) count(axis.size());
      }
    }
    for (const auto& [name, tensor] : graph.initializers)
      result.initializers[rename(name, scope)] = tensor;
    for (const NodeProto& node : graph.nodes) add(node, scope, depth, result);
    return result;
  }

 private:
  // An inlined model may be no larger than a protobuf file could be.
  static constexpr int64_t kMaxInlinedBytes = int64_t{1} << 31;

  void count(size_t bytes) {
    if (open_calls_ == 0) return;  // outside calls, the reader has counted it already
    budget_.count_one();
    bytes_ += static_cast<int64_t>(bytes);
    if (bytes_ > std::min(limits_.max_bytes, kMaxInlinedBytes))
      fail(ErrorCode::limit_exceeded, "it is past protobuf's 2 GB or the limit (max_bytes)");
  }

  std::string rename(const std::string& name, const Scope& scope) {
    std::string result = scope(name);
    count(result.size());
    return result;
  }

  void note_suffixes(const GraphProto& graph) {
    for_each_definition(graph, [&](std::string_view name) {
      if (const size_t at = name.rfind('@'); at != std::string_view::npos)
        taken_.insert(name.substr(at));
    });
    for (const NodeProto& node : graph.nodes) {
      for (const auto& attribute : node.attributes) {
        if (const auto* inner = std::get_if<Subgraph>(&attribute.second)) note_suffixes(**inner);
      }
    }
  }

  // A suffix that no other call has, and that no name in the model ends with.
  std::string fresh_suffix() {
    std::string suffix;
    while (suffix.empty() || taken_.contains(suffix)) suffix = fmt::format("@{}", ++calls_);
    return suffix;
  }

  static std::string name_of(const NodeProto& node, const Scope& scope) {
    const std::string& own =
        node.name.empty() && !node.outputs.empty() ? node.outputs.back() : node.name;
    return scope.call != nullptr ? scope.call->path + own : own;
  }

  // A graph that is passed as an attribute resolves its names in the scope where it was written.
  void add_attribute(const std::string& name, const Attribute& value, const Scope& scope,
                     int64_t depth, NodeProto& to) {
    count(name.size() + bytes_in(value));
    const auto* graph = std::get_if<Subgraph>(&value);
    to.attributes[name] =
        graph != nullptr ? std::make_shared<const GraphProto>(expand(**graph, scope, depth + 1))
                         : value;
  }

  // The attribute `name` of the call that `scope` belongs to, and the scope where it was written.
  // Null if the call lacks the attribute and there is no default.
  static std::pair<const Attribute*, const Scope*> argument(const std::string& name,
                                                            const Scope& scope) {
    if (scope.call == nullptr) return {};
    const NodeProto& node = scope.call->node;
    if (const auto found = node.attributes.find(name); found != node.attributes.end())
      return {&found->second, scope.origin};
    if (const auto found = node.references.find(name); found != node.references.end()) {
      if (const auto passed = argument(found->second, *scope.origin); passed.first != nullptr)
        return passed;
    }
    const auto& defaults = scope.call->function.defaults;
    const auto found = defaults.find(name);
    return {found != defaults.end() ? &found->second : nullptr, &scope};
  }

  void check_opset(const NodeProto& node, int64_t opset) {
    if (opset == 0) return;
    if (model_.opset == 0) model_.opset = opset;  // a graph of nothing but calls imports none
    for (const auto& [op, since] : kChangesOfMeaning) {
      if (op == node.op && (opset < since) != (model_.opset < since)) {
        model_.unsupported.insert(fmt::format("{} of opset {} in a function of a model of opset {}",
                                              op, opset, model_.opset));
      }
    }
  }

  void add(const NodeProto& node, const Scope& scope, int64_t depth, GraphProto& to) {
    if (const FunctionProto* function = find_(node.op))
      return add_call(node, *function, scope, depth, to);
    NodeProto copy{node.op, scope.call != nullptr ? name_of(node, scope) : node.name, {}, {}, {}};
    count(copy.op.size() + copy.name.size());
    for (const std::string& name : node.inputs) copy.inputs.push_back(rename(name, scope));
    for (const std::string& name : node.outputs) {
      // Only a node's later outputs are optional.
      const bool is_omitted = scope.call != nullptr && scope.outer == nullptr &&
                              !copy.outputs.empty() && scope.call->omitted.contains(name);
      copy.outputs.push_back(rename(is_omitted ? "" : name, scope));
    }
    for (const auto& [name, value] : node.attributes)
      add_attribute(name, value, scope, depth, copy);
    for (const auto& [name, parameter] : node.references) {
      const auto [value, origin] = argument(parameter, scope);
      count(parameter.size());
      if (value != nullptr) add_attribute(name, *value, *origin, depth, copy);
    }
    if (scope.call != nullptr) check_opset(node, scope.call->function.opset);
    to.nodes.push_back(std::move(copy));
  }

  void check_call(const Call& call) const {
    const NodeProto& node = call.node;
    const GraphProto& body = call.function.body;
    for (const Call* outer = call.caller; outer != nullptr; outer = outer->caller) {
      if (&outer->function == &call.function)
        fail(ErrorCode::bad_file, "the function {} calls itself", printable(node.op));
    }
    if (node.inputs.size() > body.inputs.size() || node.outputs.size() > body.outputs.size()) {
      fail(ErrorCode::bad_file, "{}: expected at most {} inputs and {} outputs, got {} and {}",
           node.label(), body.inputs.size(), body.outputs.size(), node.inputs.size(),
           node.outputs.size());
    }
    if (open_calls_ >= limits_.max_depth) {
      fail(ErrorCode::limit_exceeded, "calls are nested more than {} deep (max_depth)",
           limits_.max_depth);
    }
  }

  void add_call(const NodeProto& node, const FunctionProto& function, const Scope& origin,
                int64_t depth, GraphProto& to) {
    const GraphProto& body = function.body;
    Call call{origin.call, node, function, name_of(node, origin) + "/", fresh_suffix()};
    check_call(call);
    ++open_calls_;
    Scope scope{nullptr, &origin, &call};
    count(call.path.size());
    const auto bind = [&](const std::vector<std::string>& given, size_t i) {
      return rename(i < given.size() ? given[i] : "", origin);
    };
    for (size_t i = 0; i < body.inputs.size(); ++i)
      scope.names[body.inputs[i].name] = bind(node.inputs, i);
    std::vector<NodeProto> copies;  // for an output that is an input, or another output
    for (size_t i = 0; i < body.outputs.size(); ++i) {
      const std::string& own = body.outputs[i].name;
      const std::string name = bind(node.outputs, i);
      if (name.empty()) {
        call.omitted.insert(own);
      } else if (!scope.names.emplace(own, name).second) {
        copies.push_back({"Identity", call.path + own, {rename(own, scope)}, {name}, {}});
      }
    }
    for (const auto& bound : scope.names) call.omitted.erase(bound.first);
    for (size_t i = 0; i < body.nodes.size() && !call.omitted.empty(); ++i) {
      for (const std::string_view name : names_read(body.nodes[i])) call.omitted.erase(name);
    }

    for (const NodeProto& inner : body.nodes) add(inner, scope, depth, to);
    --open_calls_;
    to.nodes.insert(to.nodes.end(), copies.begin(), copies.end());
  }

  ModelProto& model_;
  const FindFunction& find_;
  ReadBudget& budget_;
  const Limits& limits_;
  Names taken_;
  int64_t calls_ = 0;
  int64_t open_calls_ = 0;
  int64_t bytes_ = 0;
};

}  // namespace

void inline_functions(ModelProto& model, const FindFunction& find, ReadBudget& budget,
                      const Limits& limits) {
  model.graph = with_context("inlining its functions", [&] {
    return Inliner(model, find, budget, limits).expand(model.graph, {}, 0);
  });
}

}  // namespace nestrnn::internal::onnx
