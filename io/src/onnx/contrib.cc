// ONNX Runtime's fused operators become the standard nodes that they stand for, so that fusion and
// the time rules need know only those.
#include <algorithm>
#include <array>
#include <utility>

#include "core/internal/check.h"
#include "io/src/onnx/canonical.h"
#include "io/src/onnx/node_writer.h"

namespace nestrnn::internal::onnx {
namespace {

// A fused node, with helpers that write its replacement. Attributes that no rule takes are refused.
class FusedNode {
 public:
  FusedNode(NodeProto node, NodeWriter& out) : node_(std::move(node)), out_(out) {
    require(!node_.outputs.empty(), "its output is missing");
  }

  /// Empty for an omitted input or output.
  std::string input(size_t i) const { return std::string(input_of(node_, i)); }
  std::string output(size_t i) const { return i < node_.outputs.size() ? node_.outputs[i] : ""; }

  template <class T>
  T take(const std::string& name, const T& otherwise) {
    const std::optional<T> value = node_.attribute_or(name, otherwise);
    if (!value) fail(ErrorCode::invalid_argument, "the attribute {} has the wrong type", name);
    node_.attributes.erase(name);
    return *value;
  }
  Attributes take_rest() { return std::exchange(node_.attributes, {}); }

  /// Returns the name of its first output.
  std::string add(std::string_view op, std::initializer_list<std::string_view> inputs,
                  Attributes attributes = {}, const std::vector<std::string>& more_outputs = {}) {
    return out_.add(op, inputs, std::move(attributes), more_outputs);
  }
  std::string add_optional(const std::string& x, const std::string& optional) {
    return optional.empty() ? x : add("Add", {x, optional});
  }
  std::string scalar_like(float value, const std::string& like) {
    return add("CastLike", {out_.scalar(value), like});
  }

  /// Defines output `i`, under the file's name for it, as `value`. Other outputs stay undefined.
  void define(size_t i, const std::string& value) {
    if (output(i).empty()) return;
    add("Identity", {value});
    out_.name_last(output(i));
  }

  void finish(const std::string& value) {
    if (!node_.attributes.empty()) {
      fail(ErrorCode::unsupported, "the attribute {} is not supported",
           printable(node_.attributes.begin()->first));
    }
    define(0, value);
  }

 private:
  NodeProto node_;
  NodeWriter& out_;
};

std::string fused_conv(FusedNode& node) {
  const auto activation = node.take<std::string>("activation", "");
  const auto parameters = node.take<std::vector<float>>("activation_params", {});
  const std::array<const char*, 2> names{activation == "Clip" ? "min" : "alpha",
                                         activation == "Clip" ? "max" : "beta"};
  Attributes attributes;
  for (size_t i = 0; i < std::min(parameters.size(), names.size()); ++i)
    attributes[names.at(i)] = parameters[i];
  const std::string y = node.add_optional(
      node.add("Conv", {node.input(0), node.input(1), node.input(2)}, node.take_rest()),
      node.input(3));
  return activation.empty() ? y : node.add(activation, {y}, attributes);
}

std::string fused_gemm(FusedNode& node) {
  const auto activation = node.take<std::string>("activation", "");
  constexpr std::string_view kPrefix = "activation_";
  Attributes gemm_attributes;
  Attributes activation_attributes;
  for (auto& [name, value] : node.take_rest())
    (name.starts_with(kPrefix) ? activation_attributes[name.substr(kPrefix.size())]
                               : gemm_attributes[name]) = value;
  const std::string y =
      node.add("Gemm", {node.input(0), node.input(1), node.input(2)}, gemm_attributes);
  return activation.empty() ? y : node.add(activation, {y}, activation_attributes);
}

// Einsum is the standard way to transpose a tensor of any rank.
std::string fused_matmul(FusedNode& node) {
  const auto operand = [&](size_t i, const std::string& letter) {
    std::string x = node.input(i);
    if (node.take<int64_t>("transBatch" + letter, 0) != 0)
      x = node.add("Einsum", {x}, {{"equation", std::string("i...j->...ij")}});
    if (node.take<int64_t>("trans" + letter, 0) != 0)
      x = node.add("Einsum", {x}, {{"equation", std::string("...ij->...ji")}});
    return x;
  };
  const std::string y = node.add("MatMul", {operand(0, "A"), operand(1, "B")});
  const float alpha = node.take("alpha", 1.0F);
  return alpha == 1 ? y : node.add("Mul", {y, node.scalar_like(alpha, y)});
}

std::string quick_gelu(FusedNode& node) {
  return node.add("Swish", {node.input(0)}, {{"alpha", node.take("alpha", 1.702F)}});
}

std::string bias_gelu(FusedNode& node) {
  return node.add("Gelu", {node.add_optional(node.input(0), node.input(1))});
}

std::string fast_gelu(FusedNode& node) {
  return node.add("Gelu", {node.add_optional(node.input(0), node.input(1))},
                  {{"approximate", std::string("tanh")}});
}

std::string simplified_layer_normalization(FusedNode& node) {
  return node.add("RMSNormalization", {node.input(0), node.input(1)}, node.take_rest());
}

// (x, skip, scale, offset, bias), where the simplified form has no offset.
template <bool kIsSimplified>
std::string skip_layer_normalization(FusedNode& node) {
  const Attributes epsilon{{"epsilon", node.take("epsilon", 1e-12F)}};
  const std::string sum = node.add_optional(node.add("Add", {node.input(0), node.input(1)}),
                                            node.input(kIsSimplified ? 3 : 4));
  node.define(3, sum);
  if (kIsSimplified) return node.add("RMSNormalization", {sum, node.input(2)}, epsilon);
  return node.add("LayerNormalization", {sum, node.input(2), node.input(3)}, epsilon,
                  {node.output(1), node.output(2)});
}

// As exporters wrote Slice before opset 10.
std::string dynamic_slice(FusedNode& node) {
  return node.add("Slice", {node.input(0), node.input(1), node.input(2), node.input(3)});
}

struct Rule {
  std::string_view op;
  std::string (*expand)(FusedNode& node);
};

constexpr auto kRules = std::to_array<Rule>({
    {"com.microsoft.BiasGelu", bias_gelu},
    {"com.microsoft.FastGelu", fast_gelu},
    {"com.microsoft.FusedConv", fused_conv},
    {"com.microsoft.FusedGemm", fused_gemm},
    {"com.microsoft.FusedMatMul", fused_matmul},
    {"com.microsoft.Gelu", bias_gelu},
    {"com.microsoft.QuickGelu", quick_gelu},
    {"com.microsoft.SkipLayerNormalization", skip_layer_normalization<false>},
    {"com.microsoft.SkipSimplifiedLayerNormalization", skip_layer_normalization<true>},
    {"com.microsoft.TransposeMatMul", fused_matmul},
    {"DynamicSlice", dynamic_slice},
    {"SimplifiedLayerNormalization", simplified_layer_normalization},
});

const Rule* rule_for(const NodeProto& node) {
  const auto* found = std::ranges::find(kRules, node.op, &Rule::op);
  return found != kRules.end() ? found : nullptr;
}

bool has_rules(const GraphProto& graph) {
  bool found = false;
  for_each_node(graph, [&](const NodeProto& node) { found = found || rule_for(node) != nullptr; });
  return found;
}

void expand(GraphProto& graph, FreshNames& names) {
  if (!has_rules(graph)) return;
  NodeWriter out(graph, names);
  for (NodeProto node : out.old_nodes()) {
    const Rule* rule = rule_for(node);
    if (rule == nullptr) {
      edit_subgraphs(node, [&](GraphProto& inner) { expand(inner, names); });
      out.add(std::move(node));
      continue;
    }
    out.set_origin(node);
    with_context(node.label(), [&] {
      FusedNode fused(node, out);
      fused.finish(rule->expand(fused));
    });
  }
}

}  // namespace

void expand_contrib_operators(ModelProto& model) {
  if (!has_rules(model.graph)) return;
  FreshNames names(model.graph);
  expand(model.graph, names);
}

std::vector<std::string_view> contrib_operators() {
  std::vector<std::string_view> names(kRules.size());
  std::ranges::transform(kRules, names.begin(), &Rule::op);
  return names;
}

}  // namespace nestrnn::internal::onnx
