// DynamicQuantizeLinear takes its scale from a whole tensor, so a step would depend on later steps,
// and on the other rows of a batch. Where it only feeds a MatMul or Conv whose result is
// dequantised, that node is rewritten to take the original float input.
#include "core/internal/check.h"
#include "io/src/onnx/dtypes/passes.h"
#include "nestrnn/core/ops.h"

namespace nestrnn::internal::onnx {
namespace {

// An operand that stands for (data - zero_point) * scale. With no scale, `data` is already float.
struct Operand {
  std::string_view data;
  std::string_view zero_point{};
  std::string_view scale{};
};

const NodeProto* producer(const Expansion& graph, std::string_view value, std::string_view ops,
                          size_t inputs) {
  const NodeProto* node = graph.origins.at(value).node;
  return node != nullptr && is_one_of(*node, ops) && node->inputs.size() >= inputs ? node : nullptr;
}

// The original float value, if one DynamicQuantizeLinear produced all three parts of the operand.
// Otherwise the operand itself.
Operand unquantized(const Expansion& graph, const Operand& operand) {
  const NodeProto* node = producer(graph, operand.data, " DynamicQuantizeLinear ", 1);
  const bool produces_all = node != nullptr && node->outputs.size() == 3 &&
                            node->outputs[0] == operand.data && node->outputs[1] == operand.scale &&
                            node->outputs[2] == operand.zero_point;
  return produces_all ? Operand{node->inputs[0]} : operand;
}

// The name of an initializer that holds `b` as floats. Empty unless `b` is a constant matrix, with
// one scale or one for each column. The steps of an unrolled cell all get the same initializer,
// which lets them fuse.
std::string dequantized_matrix(const Operand& b, Expansion& graph) {
  const Tensor data = graph.origins.at(b.data).constant;
  const Tensor zero_point =
      b.zero_point.empty() ? zeros({}) : graph.origins.at(b.zero_point).constant;
  const Tensor scale = graph.origins.at(b.scale).constant;
  if (!data.defined() || data.rank() != 2) return {};
  const auto fits = [&](const Tensor& x) {
    return x.defined() && x.rank() <= 1 && (x.size() == 1 || x.size() == data.shape(1));
  };
  if (!fits(zero_point) || !fits(scale)) return {};
  std::string& name =
      graph.dequantized[{std::string(b.data), std::string(b.zero_point), std::string(b.scale)}];
  const auto as_float = [](const Tensor& x) { return cast(x, DType::float32); };
  if (name.empty())
    name = graph.out.constant((as_float(data) - as_float(zero_point)) * as_float(scale));
  return name;
}

// `op` is MatMul or Conv.
std::string write_float_op(std::string_view op, std::string_view x, const Operand& b,
                           const Attributes& attributes, Expansion& graph) {
  NodeWriter& out = graph.out;
  if (b.scale.empty()) return out.add(op, {x, b.data}, attributes);
  if (const std::string weight = op == "MatMul" ? dequantized_matrix(b, graph) : "";
      !weight.empty())
    return out.add(op, {x, weight}, attributes);
  const std::string data = out.add("DequantizeLinear", {b.data, out.scalar(1), b.zero_point},
                                   {{"axis", int64_t{op == "Conv" ? 0 : -1}}});
  return out.add("Mul", {out.add(op, {x, data}, attributes), b.scale});
}

// Mul(Cast(MatMulInteger(a, b)), Mul(a_scale, b_scale)), or the same with ConvInteger.
bool write_unfused(const NodeProto& node, Expansion& graph) {
  for (const size_t side : {0, 1}) {
    const NodeProto* to_float = producer(graph, node.inputs[side], " Cast ", 1);
    const NodeProto* scales = producer(graph, node.inputs[1 - side], " Mul ", 2);
    if (to_float == nullptr || scales == nullptr ||
        integer_attribute(*to_float, "to", 0) != kFloat32Type)
      continue;
    const NodeProto* product =
        producer(graph, to_float->inputs[0], " ConvInteger MatMulInteger ", 3);
    if (product == nullptr) continue;
    const std::vector<std::string>& in = product->inputs;
    for (const size_t own : {0, 1}) {
      const Operand a = unquantized(graph, {in[0], in[2], scales->inputs[own]});
      const Operand b = unquantized(graph, {in[1], input_of(*product, 3), scales->inputs[1 - own]});
      if (!a.scale.empty() || a.data == in[0]) continue;
      graph.out.set_origin(*product);
      write_float_op(product->op == "ConvInteger" ? "Conv" : "MatMul", a.data, b,
                     product->attributes, graph);
      return true;
    }
  }
  return false;
}

// DynamicQuantizeMatMul and MatMulIntegerToFloat, into which ONNX Runtime's optimiser fuses the
// pattern above.
bool write_fused(const NodeProto& node, Expansion& graph) {
  const auto in = [&](size_t i) { return input_of(node, i); };
  const bool takes_floats = node.op.ends_with("DynamicQuantizeMatMul");
  const Operand a = takes_floats ? Operand{in(0)} : unquantized(graph, {in(0), in(4), in(2)});
  const Operand b = takes_floats ? Operand{in(1), in(3), in(2)} : Operand{in(1), in(5), in(3)};
  if (!takes_floats && a.data == in(0)) return false;
  require(!b.scale.empty(), "{}: the scale of its weights is missing", node.label());
  const std::string y =
      write_float_op("MatMul", a.data, unquantized(graph, b), node.attributes, graph);
  if (const std::string_view bias = in(takes_floats ? 4 : 6); !bias.empty())
    graph.out.add("Add", {y, bias});
  return true;
}

}  // namespace

bool rewrite_dynamic_quantization(const NodeProto& node, Expansion& graph) {
  if (node.outputs.size() != 1 || node.inputs.size() < 2) return false;
  const bool is_fused =
      is_one_of(node, " com.microsoft.DynamicQuantizeMatMul com.microsoft.MatMulIntegerToFloat ");
  const bool is_written =
      is_fused ? write_fused(node, graph) : node.op == "Mul" && write_unfused(node, graph);
  if (is_written) graph.out.name_last(node.outputs[0]);
  return is_written;
}

}  // namespace nestrnn::internal::onnx
