#include "io/src/onnx/fuse.h"

#include <algorithm>
#include <array>
#include <bit>
#include <map>
#include <tuple>
#include <unordered_map>

#include "io/src/onnx/schedule.h"
#include "nestrnn/core/ops.h"

namespace nestrnn::internal::onnx {
namespace {

void fuse_swish(GraphProto& graph) {
  const auto is_plain = [](const NodeProto& node, std::string_view op, size_t inputs) {
    return node.op == op && node.inputs.size() == inputs && node.outputs.size() == 1 &&
           node.attributes.empty();
  };
  std::unordered_map<std::string_view, std::string_view> sigmoid_of;  // by its output
  for (NodeProto& node : graph.nodes) {
    if (is_plain(node, "Sigmoid", 1)) sigmoid_of[node.outputs[0]] = node.inputs[0];
    for (const size_t side : {0, 1}) {
      if (!is_plain(node, "Mul", 2)) break;
      const auto found = sigmoid_of.find(node.inputs[side]);
      if (found == sigmoid_of.end() || found->second != node.inputs[1 - side]) continue;
      node.op = "Swish";
      node.inputs = {std::string(found->second)};
    }
  }
}

// None unless the input is a float32 initializer.
Tensor weight_of(const GraphProto& graph, const NodeProto& node, size_t input) {
  const auto found = input < node.inputs.size() ? graph.initializers.find(node.inputs[input])
                                                : graph.initializers.end();
  const bool fits = found != graph.initializers.end() && found->second.dtype() == DType::float32;
  return fits ? found->second : Tensor();
}

// Maps (operator, group count, epsilon's bits, weight names) to the prefix of the folded weights'
// names. An unrolled export uses the same weights many times.
using Folded =
    std::map<std::tuple<std::string, int64_t, uint32_t, std::vector<std::string>>, std::string>;

// Skips any unusual or invalid pair of nodes, which the operators then run or refuse.
void fold_into(GraphProto& graph, NodeProto& convolution, NodeProto& norm,
               const std::string& new_prefix, Folded& folded) {
  const auto group = convolution.attribute_or<int64_t>("group", 1);
  const auto epsilon = norm.attribute_or<float>("epsilon", 1e-5F);
  const Tensor weight = weight_of(graph, convolution, 1);
  if (!group || !epsilon || norm.attribute_or<int64_t>("training_mode", 0) != 0 ||
      norm.attributes.size() != norm.attributes.count("epsilon") +
                                    norm.attributes.count("momentum") +
                                    norm.attributes.count("training_mode") ||
      !weight.defined() || weight.rank() < 3 || weight.size() == 0 || *group < 1 ||
      weight.shape(0) % *group != 0)
    return;
  const bool is_transposed = convolution.op == "ConvTranspose";
  const int64_t outputs = is_transposed ? weight.shape(1) * *group : weight.shape(0);
  const bool has_bias = convolution.inputs.size() > 2 && !convolution.inputs[2].empty();
  const std::array vectors{has_bias ? weight_of(graph, convolution, 2) : zeros({outputs}),
                           weight_of(graph, norm, 1), weight_of(graph, norm, 2),
                           weight_of(graph, norm, 3), weight_of(graph, norm, 4)};
  if (!std::ranges::all_of(vectors,
                           [&](const Tensor& x) { return TensorSpec({outputs}).accepts(x); }))
    return;

  std::vector<std::string> names(convolution.inputs.begin() + 1, convolution.inputs.end());
  names.insert(names.end(), norm.inputs.begin() + 1, norm.inputs.end());
  const auto [entry, is_new] = folded.try_emplace(
      {convolution.op, *group, std::bit_cast<uint32_t>(*epsilon), std::move(names)}, new_prefix);
  const std::string& prefix = entry->second;
  if (is_new) {
    const auto& [bias, scale, offset, mean, variance] = vectors;
    const Tensor slope = scale / sqrt(variance + *epsilon);
    const Shape by_output = is_transposed
                                ? Shape{*group, weight.shape(0) / *group, weight.shape(1), -1}
                                : Shape{1, 1, outputs, -1};
    graph.initializers[prefix + "weight"] = reshape(
        reshape(weight, by_output) * reshape(slope, {by_output[0], 1, -1, 1}), weight.shape());
    graph.initializers[prefix + "bias"] = (bias - mean) * slope + offset;
  }
  convolution.inputs = {convolution.inputs[0], prefix + "weight", prefix + "bias"};
  norm.op = "Identity";
  norm.inputs.resize(1);
  norm.attributes.clear();
}

void fold_batch_norms(GraphProto& graph) {
  const auto is_norm = [](const NodeProto& node) {
    return node.op == "BatchNormalization" && node.inputs.size() == 5 && node.outputs.size() == 1;
  };
  if (std::ranges::none_of(graph.nodes, is_norm)) return;
  std::unordered_map<std::string, int64_t> readers;
  std::unordered_map<std::string, NodeProto*> convolutions;  // by output
  for (const ValueProto& output : graph.outputs) ++readers[output.name];
  for (NodeProto& node : graph.nodes) {
    for (const std::string_view name : names_read(node)) ++readers[std::string(name)];
    if ((node.op == "Conv" || node.op == "ConvTranspose") && node.outputs.size() == 1 &&
        node.inputs.size() <= 3)
      convolutions[node.outputs[0]] = &node;
  }
  Folded folded;
  for (NodeProto& node : graph.nodes) {
    if (!is_norm(node) || readers[node.inputs[0]] != 1) continue;
    const std::string prefix = node.outputs[0] + "/folded/";
    const auto found = convolutions.find(node.inputs[0]);
    if (found != convolutions.end() && !readers.contains(prefix + "weight") &&
        !readers.contains(prefix + "bias"))
      fold_into(graph, *found->second, node, prefix, folded);
  }
}

}  // namespace

void fuse(GraphProto& graph) {
  fuse_swish(graph);
  fold_batch_norms(graph);
}

}  // namespace nestrnn::internal::onnx
