#include "io/src/onnx/fuse_recurrences.h"

#include <algorithm>

#include "io/src/elements.h"
#include "io/src/onnx/recurrences/passes.h"
#include "io/src/onnx/schedule.h"

namespace nestrnn::internal::onnx {
namespace {

// Before this opset, Scan had a batch axis.
constexpr int64_t kFirstOpset = 9;

bool is_loop(const NodeProto& node) { return node.op == "Loop" || node.op == "Scan"; }

// Unrolled steps multiply by the same weights, which each may transpose for itself.
bool repeats_weights(const GraphProto& graph) {
  std::unordered_set<std::string_view> seen;
  return std::ranges::any_of(graph.nodes, [&](const NodeProto& node) {
    if (node.op == "Transpose")
      return !node.inputs.empty() && graph.initializers.contains(node.inputs[0]) &&
             !seen.insert(node.inputs[0]).second;
    return (node.op == "MatMul" || node.op == "Gemm") && node.inputs.size() > 1 &&
           !seen.insert(node.inputs[1]).second;
  });
}

}  // namespace

void fuse_recurrences(ModelProto& model, const Limits& limits, bool fuses_masks) {
  GraphProto& graph = model.graph;
  const bool may_be_unrolled = repeats_weights(graph);
  if (model.opset < kFirstOpset || (!may_be_unrolled && std::ranges::none_of(graph.nodes, is_loop)))
    return;

  const LoadBudget budget(limits);
  const std::vector<const NodeProto*> nodes = schedule(graph);
  recurrences::Facts facts(graph, nodes, model.opset);
  facts.define_inputs(graph);
  recurrences::Rewriter rewriter(graph);
  for (const NodeProto* node : nodes) {
    facts.infer(*node);
    if (is_loop(*node)) recurrences::fuse_loop(*node, facts, rewriter, fuses_masks);
  }
  if (may_be_unrolled) recurrences::fuse_unrolled(nodes, facts, rewriter);
  rewriter.commit();
}

}  // namespace nestrnn::internal::onnx
