// DynamicQuantizeLinear takes its scale from a whole tensor, so a step would depend on later ones,
// and on the other rows of a batch. Where it only feeds a product that is scaled back, the product
// takes the input as it was.
#include "core/internal/check.h"
#include "io/src/onnx/dtypes/passes.h"
#include "nestrnn/core/ops.h"

namespace nestrnn::internal::onnx {
namespace {

// A factor of the product, which stands for (levels - zero) * scale. With no scale it is a float.
struct Factor {
  std::string_view levels;
  std::string_view zero{};
  std::string_view scale{};
};

const NodeProto* maker(const Expansion& graph, std::string_view value, std::string_view ops,
                       size_t inputs) {
  const NodeProto* node = graph.origins.at(value).node;
  return node != nullptr && is_one_of(*node, ops) && node->inputs.size() >= inputs ? node : nullptr;
}

// What it was before DynamicQuantizeLinear, if that made all of it.
Factor unquantized(const Expansion& graph, const Factor& factor) {
  const NodeProto* node = maker(graph, factor.levels, " DynamicQuantizeLinear ", 1);
  const bool made_all = node != nullptr && node->outputs.size() == 3 &&
                        node->outputs[0] == factor.levels && node->outputs[1] == factor.scale &&
                        node->outputs[2] == factor.zero;
  return made_all ? Factor{node->inputs[0]} : factor;
}

// Empty unless it is a constant matrix, with one scale or one for each column. The steps of an
// unrolled cell all get the same initializer, which lets them fuse.
std::string dequantized_matrix(const Factor& b, Expansion& graph) {
  const Tensor levels = graph.origins.at(b.levels).constant;
  const Tensor zero = b.zero.empty() ? zeros({}) : graph.origins.at(b.zero).constant;
  const Tensor scale = graph.origins.at(b.scale).constant;
  if (!levels.defined() || levels.rank() != 2) return {};
  const auto fits = [&](const Tensor& x) {
    return x.defined() && x.rank() <= 1 && (x.size() == 1 || x.size() == levels.shape(1));
  };
  if (!fits(zero) || !fits(scale)) return {};
  std::string& name =
      graph.dequantized[{std::string(b.levels), std::string(b.zero), std::string(b.scale)}];
  const auto real = [](const Tensor& x) { return cast(x, DType::float32); };
  if (name.empty()) name = graph.out.constant((real(levels) - real(zero)) * real(scale));
  return name;
}

// `op` is MatMul or Conv.
std::string write_product(std::string_view op, std::string_view x, const Factor& b,
                          const Attributes& attributes, Expansion& graph) {
  NodeWriter& out = graph.out;
  if (b.scale.empty()) return out.add(op, {x, b.levels}, attributes);
  if (const std::string weight = op == "MatMul" ? dequantized_matrix(b, graph) : "";
      !weight.empty())
    return out.add(op, {x, weight}, attributes);
  const std::string levels = out.add("DequantizeLinear", {b.levels, out.scalar(1), b.zero},
                                     {{"axis", int64_t{op == "Conv" ? 0 : -1}}});
  return out.add("Mul", {out.add(op, {x, levels}, attributes), b.scale});
}

// Mul(Cast(MatMulInteger(a, b)), Mul(a_scale, b_scale)), or the same with ConvInteger.
bool write_spelled_out(const NodeProto& node, Expansion& graph) {
  for (const size_t side : {0, 1}) {
    const NodeProto* to_float = maker(graph, node.inputs[side], " Cast ", 1);
    const NodeProto* scales = maker(graph, node.inputs[1 - side], " Mul ", 2);
    if (to_float == nullptr || scales == nullptr || integer_of(*to_float, "to", 0) != kFloat32Type)
      continue;
    const NodeProto* product = maker(graph, to_float->inputs[0], " ConvInteger MatMulInteger ", 3);
    if (product == nullptr) continue;
    const std::vector<std::string>& in = product->inputs;
    for (const size_t own : {0, 1}) {
      const Factor a = unquantized(graph, {in[0], in[2], scales->inputs[own]});
      const Factor b = unquantized(graph, {in[1], input_of(*product, 3), scales->inputs[1 - own]});
      if (!a.scale.empty() || a.levels == in[0]) continue;
      graph.out.stand_for(*product);
      write_product(product->op == "ConvInteger" ? "Conv" : "MatMul", a.levels, b,
                    product->attributes, graph);
      return true;
    }
  }
  return false;
}

// The two operators into which ONNX Runtime's optimiser fuses that.
bool write_fused(const NodeProto& node, Expansion& graph) {
  const auto in = [&](size_t i) { return input_of(node, i); };
  const bool takes_floats = node.op.ends_with("DynamicQuantizeMatMul");
  const Factor a = takes_floats ? Factor{in(0)} : unquantized(graph, {in(0), in(4), in(2)});
  const Factor b = takes_floats ? Factor{in(1), in(3), in(2)} : Factor{in(1), in(5), in(3)};
  if (!takes_floats && a.levels == in(0)) return false;
  require(!b.scale.empty(), "{}: the scale of its weights is missing", node.label());
  const std::string y =
      write_product("MatMul", a.levels, unquantized(graph, b), node.attributes, graph);
  if (const std::string_view bias = in(takes_floats ? 4 : 6); !bias.empty())
    graph.out.add("Add", {y, bias});
  return true;
}

}  // namespace

bool write_dynamic_product(const NodeProto& node, Expansion& graph) {
  if (node.outputs.size() != 1 || node.inputs.size() < 2) return false;
  const bool is_fused =
      is_one_of(node, " com.microsoft.DynamicQuantizeMatMul com.microsoft.MatMulIntegerToFloat ");
  const bool is_written =
      is_fused ? write_fused(node, graph) : node.op == "Mul" && write_spelled_out(node, graph);
  if (is_written) graph.out.name_last(node.outputs[0]);
  return is_written;
}

}  // namespace nestrnn::internal::onnx
