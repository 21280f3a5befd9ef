// Expands quantised operators into float ones, so that they get the same kernels, plans and time
// rules.
#include <algorithm>
#include <numeric>

#include "core/internal/check.h"
#include "io/src/onnx/canonical.h"
#include "io/src/onnx/dtypes/passes.h"

namespace nestrnn::internal::onnx {
namespace {

using Ints = std::vector<int64_t>;

constexpr std::string_view kMicrosoft = "com.microsoft.";
constexpr std::string_view kQLinear = "com.microsoft.QLinear";

// Dequantises input `first`, whose scale and zero point are the next two inputs.
std::string dequantized(const NodeProto& node, size_t first, NodeWriter& out) {
  return out.add("DequantizeLinear",
                 {input_of(node, first), input_of(node, first + 1), input_of(node, first + 2)});
}

// Quantises `value` into the node's output. The scale is input `first`, and the zero point follows
// it. With no zero point, the output has the type of input 0.
void quantize_result(const NodeProto& node, const std::string& value, size_t first,
                     NodeWriter& out) {
  std::string zero_point(input_of(node, first + 1));
  if (zero_point.empty()) zero_point = out.add("CastLike", {out.scalar(0), node.inputs[0]});
  out.add("QuantizeLinear", {value, input_of(node, first), zero_point});
  out.name_last(node.outputs[0]);
}

// Transposes around an operator that ONNX Runtime may have switched to channels-last.
class Layout {
 public:
  Layout(const NodeProto& node, const Expansion& graph, int64_t rank = 0)
      : attributes(node.attributes),
        is_channels_last_(integer_attribute(node, "channels_last",
                                            node.op.ends_with("NhwcMaxPool") ? 1 : 0) != 0),
        rank_(rank > 0 ? rank : guess_rank(node, graph)) {
    attributes.erase("channels_last");
  }

  std::string channels_first(const std::string& x, NodeWriter& out) const {
    return rotate_axes(x, rank_ - 1, out);
  }
  std::string restore_layout(const std::string& y, NodeWriter& out) const {
    return rotate_axes(y, 2, out);
  }

  Attributes attributes;  // the node's, except channels_last

 private:
  // Guesses the input's rank. If the guess is wrong, the Transpose fails.
  static int64_t guess_rank(const NodeProto& node, const Expansion& graph) {
    for (const NodeProto* at : {&node, graph.origins.at(node.inputs[0]).node}) {
      if (at == nullptr) continue;
      const auto count = [&](std::string_view name) {
        return std::ssize(at->attribute_or(name, Ints()).value_or(Ints()));
      };
      if (count("kernel_shape") > 0) return count("kernel_shape") + 2;
      if (count("perm") > 0) return count("perm");
    }
    return 4;
  }

  std::string rotate_axes(const std::string& x, int64_t second, NodeWriter& out) const {
    if (!is_channels_last_ || rank_ < 3) return x;
    Ints order(rank_);
    std::iota(order.begin(), order.end(), 0);
    std::rotate(order.begin() + 1, order.begin() + second, order.end());
    return out.add("Transpose", {x}, {{"perm", order}});
  }

  bool is_channels_last_;
  int64_t rank_;
};

void drop_domain(const NodeProto& node, Expansion& graph) {
  NodeProto standard = node;
  standard.op = node.op.substr(kMicrosoft.size());
  graph.out.add(std::move(standard));
}

void qlinear_unary(const NodeProto& node, Expansion& graph) {
  NodeWriter& out = graph.out;
  Layout layout(node, graph);
  if (node.op.ends_with("Softmax")) {
    // Before opset 13, Softmax merges the axes from `axis` on.
    const int64_t axis = integer_attribute(node, "axis", -1);
    if (axis != -1 && (integer_attribute(node, "opset", graph.opset) < 13) != (graph.opset < 13))
      fail(ErrorCode::unsupported, "{}: its opset is not that of the model", node.label());
    layout.attributes.erase("opset");
    layout.attributes["axis"] = axis;
  }
  const std::string x = layout.channels_first(dequantized(node, 0, out), out);
  const std::string y = out.add(node.op.substr(kQLinear.size()), {x}, layout.attributes);
  quantize_result(node, layout.restore_layout(y, out), 3, out);
}

void qlinear_binary(const NodeProto& node, Expansion& graph) {
  NodeWriter& out = graph.out;
  const std::string y =
      out.add(node.op.substr(kQLinear.size()),
              {dequantized(node, 0, out), dequantized(node, 3, out)}, node.attributes);
  quantize_result(node, y, 6, out);
}

void qlinear_where(const NodeProto& node, Expansion& graph) {
  NodeWriter& out = graph.out;
  const std::string y =
      out.add("Where", {node.inputs[0], dequantized(node, 1, out), dequantized(node, 4, out)},
              node.attributes);
  quantize_result(node, y, 7, out);
}

void qlinear_concat(const NodeProto& node, Expansion& graph) {
  NodeWriter& out = graph.out;
  const std::string joined = out.fresh_name();
  NodeProto parts{"Concat", node.name, {}, {joined}, node.attributes};
  for (size_t i = 2; i < node.inputs.size(); i += 3)
    parts.inputs.push_back(dequantized(node, i, out));
  out.add(std::move(parts));
  quantize_result(node, joined, 0, out);
}

void nhwc_max_pool(const NodeProto& node, Expansion& graph) {
  NodeWriter& out = graph.out;
  const Layout layout(node, graph);
  const std::string x = layout.channels_first(node.inputs[0], out);
  layout.restore_layout(out.add("MaxPool", {x}, layout.attributes), out);
  out.name_last(node.outputs[0]);
}

void conv_integer(const NodeProto& node, Expansion& graph) {
  write_integer_convolution({node.inputs[0], input_of(node, 2), node.inputs[1], input_of(node, 3)},
                            node.attributes, false, graph);
  graph.out.name_last(node.outputs[0]);
}

void qlinear_conv(const NodeProto& node, Expansion& graph) {
  NodeWriter& out = graph.out;
  const std::vector<std::string>& in = node.inputs;
  const Tensor weight = graph.origins.at(in[3]).constant;
  const Layout layout(node, graph, weight.defined() ? weight.rank() : 0);
  const std::string sums = write_integer_convolution(
      {layout.channels_first(in[0], out), in[2], in[3], in[5]}, layout.attributes, true, graph);
  // DequantizeLinear knows where the channels are, so it adds the bias and scales.
  const std::string factor = out.add("Div", {out.add("Mul", {in[1], in[4]}), in[6]});
  const std::string bias =
      input_of(node, 8).empty() ? "" : out.add("Neg", {out.cast(in[8], kFloat32Type)});
  const std::string y =
      layout.restore_layout(out.add("DequantizeLinear", {sums, factor, bias}), out);
  out.add("QuantizeLinear", {y, out.scalar(1), in[7]});
  out.name_last(node.outputs[0]);
}

// Its weights are [directions, inputs, 4 * units], with a scale for each direction or each output.
void dynamic_quantize_lstm(const NodeProto& node, Expansion& graph) {
  NodeWriter& out = graph.out;
  NodeProto standard = node;
  standard.op = "LSTM";
  standard.inputs.resize(8);
  const std::string column = out.constant(Tensor::of<int64_t>(Ints{0, -1, 1}, {3}));
  for (const size_t i : {1, 2}) {
    const auto by_output = [&](size_t input) {
      return out.add("Reshape", {out.cast(input_of(node, input), kFloat32Type), column});
    };
    const std::string quantized =
        out.add("Transpose", {out.cast(node.inputs[i], kFloat32Type)}, {{"perm", Ints{0, 2, 1}}});
    standard.inputs[i] =
        out.add("Mul", {out.add("Sub", {quantized, by_output(7 + 2 * i)}), by_output(6 + 2 * i)});
  }
  out.add(std::move(standard));
}

struct Rule {
  std::string_view op;
  void (*write)(const NodeProto& node, Expansion& graph);
  size_t inputs;  // at least, though some of them may be left out
};

constexpr auto kRules = std::to_array<Rule>({
    {"ConvInteger", conv_integer, 2},
    {"QLinearConv", qlinear_conv, 8},
    {"com.microsoft.DequantizeLinear", drop_domain, 2},
    {"com.microsoft.DynamicQuantizeLSTM", dynamic_quantize_lstm, 12},
    {"com.microsoft.DynamicQuantizeMatMul", nullptr, 3},  // always a dynamic product
    {"com.microsoft.NhwcMaxPool", nhwc_max_pool, 1},
    {"com.microsoft.QLinearAdd", qlinear_binary, 7},
    {"com.microsoft.QLinearAveragePool", qlinear_unary, 4},
    {"com.microsoft.QLinearConcat", qlinear_concat, 4},
    {"com.microsoft.QLinearConv", qlinear_conv, 8},
    {"com.microsoft.QLinearGlobalAveragePool", qlinear_unary, 4},
    {"com.microsoft.QLinearLeakyRelu", qlinear_unary, 4},
    {"com.microsoft.QLinearMul", qlinear_binary, 7},
    {"com.microsoft.QLinearReduceMean", qlinear_unary, 4},
    {"com.microsoft.QLinearSigmoid", qlinear_unary, 4},
    {"com.microsoft.QLinearSoftmax", qlinear_unary, 4},
    {"com.microsoft.QLinearWhere", qlinear_where, 8},
    {"com.microsoft.QuantizeLinear", drop_domain, 2},
});

void expand(GraphProto& proto, const Scoped<Origin>* outer, const ModelProto& model,
            FreshNames& names) {
  Expansion graph{NodeWriter(proto, names), {outer}, model.opset};
  auto& origins = graph.origins.facts;
  for (const auto& [name, tensor] : proto.initializers) origins[name] = {.constant = tensor};
  // A call may replace an optional input.
  for (const ValueProto& input : outer == nullptr ? model.optional_inputs : proto.inputs)
    origins[input.name] = {};
  for (const NodeProto& node : graph.out.old_nodes()) {
    graph.out.set_origin(node);
    const auto* rule = std::ranges::find(kRules, node.op, &Rule::op);
    if (rule != kRules.end()) {
      require(node.inputs.size() >= rule->inputs, "{}: expected at least {} inputs, got {}",
              node.label(), rule->inputs, node.inputs.size());
      require(node.outputs.size() == 1 || rule->write == dynamic_quantize_lstm,
              "{}: expected one output", node.label());
    }
    for (const std::string& output : node.outputs) {
      if (!output.empty()) origins[output] = {&node};
    }
    if (rewrite_dynamic_quantization(node, graph)) continue;
    if (rule != kRules.end()) {
      rule->write(node, graph);
    } else {
      NodeProto copy = node;
      edit_subgraphs(copy, [&](GraphProto& inner) { expand(inner, &graph.origins, model, names); });
      graph.out.add(std::move(copy));
    }
  }
}

}  // namespace

bool is_expanded(std::string_view op) { return std::ranges::count(kRules, op, &Rule::op) > 0; }

std::vector<std::string_view> expanded_quantized_operators() {
  std::vector<std::string_view> names(kRules.size());
  std::ranges::transform(kRules, names.begin(), &Rule::op);
  return names;
}

void expand_quantized(ModelProto& model, FreshNames& names) {
  expand(model.graph, nullptr, model, names);
}

}  // namespace nestrnn::internal::onnx
