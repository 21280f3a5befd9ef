#include "io/src/onnx/schedule.h"

#include <algorithm>
#include <unordered_map>

#include "core/internal/check.h"

namespace nestrnn::internal::onnx {
namespace {

Names names_from_outside(const GraphProto& graph) {
  Names names;
  for (const ValueProto& output : graph.outputs) names.insert(output.name);
  for (const NodeProto& node : graph.nodes) names.merge(names_read(node));
  for (const NodeProto& node : graph.nodes) {
    for (const std::string& output : node.outputs) names.erase(output);
  }
  for (const ValueProto& input : graph.inputs) names.erase(input.name);
  for (const auto& initializer : graph.initializers) names.erase(initializer.first);
  return names;
}

using Producers = std::unordered_map<std::string_view, const NodeProto*>;

Producers producers_in(const GraphProto& graph) {
  Producers producers;
  const auto add = [&](std::string_view name, const NodeProto* node) {
    if (!producers.emplace(name, node).second)
      fail(ErrorCode::bad_file, "the value '{}' is defined twice", printable(name));
  };
  for (const ValueProto& input : graph.inputs) add(input.name, nullptr);
  for (const auto& initializer : graph.initializers) add(initializer.first, nullptr);
  for (const NodeProto& node : graph.nodes) {
    for (const std::string& output : node.outputs) {
      if (!output.empty()) add(output, &node);
    }
  }
  return producers;
}

}  // namespace

Names names_read(const NodeProto& node) {
  Names names(node.inputs.begin(), node.inputs.end());
  for (const auto& attribute : node.attributes) {
    if (const auto* inner = std::get_if<Subgraph>(&attribute.second))
      names.merge(names_from_outside(**inner));
  }
  names.erase("");
  return names;
}

// Depth first with an explicit stack, since an unrolled graph is too deep for recursion.
std::vector<const NodeProto*> schedule(const GraphProto& graph) {
  const Producers producers = producers_in(graph);
  enum class Mark : uint8_t { unseen, open, done };
  std::vector<Mark> marks(graph.nodes.size());
  std::vector<std::pair<const NodeProto*, bool>> stack;  // true once its inputs are pushed
  const auto visit = [&](std::string_view name) {
    const auto found = producers.find(name);
    if (found != producers.end() && found->second != nullptr)
      stack.emplace_back(found->second, false);
  };

  std::vector<const NodeProto*> order;
  bool is_sorted = true;
  for (const ValueProto& output : graph.outputs) visit(output.name);
  while (!stack.empty()) {
    const auto [node, is_expanded] = stack.back();
    Mark& mark = marks[node - graph.nodes.data()];
    if (is_expanded) {
      mark = Mark::done;
      order.push_back(node);
    }
    if (mark == Mark::open) fail(ErrorCode::bad_file, "{} is part of a cycle", node->label());
    if (mark == Mark::done) {
      stack.pop_back();
      continue;
    }
    mark = Mark::open;
    stack.back().second = true;
    for (const std::string_view name : names_read(*node)) {
      visit(name);
      is_sorted = is_sorted && stack.back().first <= node;
    }
  }
  // Keep the file's order if it is topological, since the original model computed in that order.
  if (is_sorted)
    std::ranges::sort(order, {}, [&](const NodeProto* node) { return node - graph.nodes.data(); });
  return order;
}

void replace_reads(NodeProto& node, const std::string& from, const std::string& to) {
  if (!names_read(node).contains(from)) return;
  std::ranges::replace(node.inputs, from, to);
  for (auto& [name, attribute] : node.attributes) {
    auto* subgraph = std::get_if<Subgraph>(&attribute);
    if (subgraph == nullptr || !names_read({"", "", {}, {}, {{name, attribute}}}).contains(from))
      continue;
    auto copy = std::make_shared<GraphProto>(**subgraph);
    for (NodeProto& inner : copy->nodes) replace_reads(inner, from, to);
    for (ValueProto& output : copy->outputs) {
      if (output.name == from) output.name = to;
    }
    *subgraph = std::move(copy);
  }
}

}  // namespace nestrnn::internal::onnx
