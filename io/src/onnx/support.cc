#include "io/src/onnx/support.h"

#include <algorithm>
#include <array>
#include <set>

#include "core/internal/log.h"
#include "io/src/onnx/operators/geometry.h"
#include "io/src/onnx/translate.h"
#include "nestrnn/core/ops.h"

namespace nestrnn::internal::onnx {
namespace {

constexpr auto kLeftOut = std::to_array<LeftOut>({
    {"strings", " RegexFullMatch StringConcat StringNormalizer StringSplit TfIdfVectorizer "},
    {"training", " NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss ai.onnx.preview.training. "},
    {"detection and image processing",
     " AffineGrid DeformConv GridSample ImageDecoder MaxRoiPool MaxUnpool NonMaxSuppression "
     "RoiAlign "},
    {"classical machine learning", " Det ai.onnx.ml. "},
    {"random, so a stream's results could not be repeated",
     " Bernoulli Multinomial RandomNormal RandomNormalLike RandomUniform RandomUniformLike "},
    {"packed bits", " BitCast DequantizePacked Pack Unpack "},
    {"a preview that may still change", " ai.onnx.preview. "},
    {"laid out for one CPU; use the original model, or save it with ORT_ENABLE_EXTENDED",
     " com.microsoft.nchwc. "},
});

std::string with_reason(const std::string& op) {
  const std::string domain = op.substr(0, op.rfind('.') + 1);
  for (const auto& [reason, names] : kLeftOut) {
    if (is_one_of(domain.empty() ? op : domain, names))
      return fmt::format("{} ({})", printable(op), reason);
  }
  return printable(op);
}

bool is_true(const Tensor& x) {
  return x.defined() && x.dtype() == DType::boolean && reduce_all(x).item<bool>();
}

// The values that are always true, in a graph and those around it.
using AlwaysTrue = std::set<std::string_view>;

void find_ignored_conditions(const GraphProto& graph, AlwaysTrue& always_true) {
  for (const auto& [name, value] : graph.initializers) {
    if (is_true(value)) always_true.insert(name);
  }
  for (const NodeProto& node : graph.nodes) {
    const auto is_always_true = [&](const std::string& name) { return always_true.contains(name); };
    const bool forwards = node.op == "Identity" || node.op == "Cast" || node.op == "And";
    if (!node.outputs.empty() &&
        (forwards ? std::ranges::all_of(node.inputs, is_always_true)
                  : node.op == "Constant" &&
                        is_true(node.attribute_or("value", Tensor()).value_or(Tensor()))))
      always_true.insert(node.outputs[0]);
    for (const auto& attribute : node.attributes) {
      const auto* inner = std::get_if<Subgraph>(&attribute.second);
      if (inner == nullptr) continue;
      const GraphProto& body = **inner;
      const bool ignores = node.op == "Loop" &&
                           (node.inputs.size() < 2 || node.inputs[1].empty()) &&
                           body.inputs.size() >= 2 && !body.outputs.empty();
      if (ignores) always_true.insert(body.inputs[1].name);
      find_ignored_conditions(body, always_true);
      if (!ignores || is_always_true(body.outputs[0].name)) continue;
      log_message(LogLevel::warning,
                  "{} has no condition input, so it ignores the condition that its body computes, "
                  "as ONNX specifies. ONNX Runtime stops when that is false; for the same here, "
                  "give the Loop a condition input of true",
                  node.label());
    }
  }
}

}  // namespace

std::span<const LeftOut> left_out_operators() { return kLeftOut; }

void warn_of_differences(const GraphProto& graph) {
  AlwaysTrue always_true;
  find_ignored_conditions(graph, always_true);
}

std::vector<std::string> unsupported_in(const ModelProto& model) {
  std::set<std::string> operators;
  for_each_node(model.graph, [&](const NodeProto& node) {
    const Operator* op = find_operator(node.op);
    const bool is_ours =
        node.op.starts_with("nestrnn.") || node.attributes.contains(Geometry::kStreamedPads);
    if (op == nullptr || (is_ours && !model.has_time_operators))
      operators.insert(with_reason(node.op));
  });
  std::vector<std::string> all(operators.begin(), operators.end());
  all.insert(all.end(), model.unsupported.begin(), model.unsupported.end());
  if (model.opset < kFirstOpset || model.opset > kLastOpset)
    all.push_back(fmt::format("opset {} (only {} to {})", model.opset, kFirstOpset, kLastOpset));
  for (const std::vector<ValueProto>* ports : {&model.graph.inputs, &model.graph.outputs}) {
    for (const ValueProto& port : *ports) {
      if (!port.is_tensor)
        all.push_back(fmt::format("'{}', which is no tensor", printable(port.name)));
    }
  }
  return all;
}

}  // namespace nestrnn::internal::onnx
