#include "io/src/onnx/data_flow.h"

#include <algorithm>

#include "io/src/onnx/schedule.h"

namespace nestrnn::internal::onnx {
namespace {

// The distance from one input of the node to any of its outputs.
Distance distance_through(const NodeProto& node, size_t input) {
  if (is_one_of(node, " Concat SequenceConstruct ")) return kCopied;
  if (is_one_of(node, " Scatter ScatterElements ScatterND ")) return input == 1 ? kMixed : kCopied;
  if (is_one_of(node, " SequenceInsert TensorScatter ")) return input == 2 ? kMixed : kCopied;
  if (node.op == "Where") return input == 0 ? kMixed : kCopied;
  if (is_one_of(
          node,
          " Cast CastLike ConcatFromSequence Dropout Expand Flatten Gather GatherElements GatherND "
          "Identity Pad Reshape SequenceAt Slice Split SplitToSequence Squeeze Tile Transpose "
          "Unsqueeze "))
    return input == 0 ? kCopied : kMixed;
  if (is_one_of(node, " Add Div Max Min Mul Neg Sub Sum ")) return kGated;
  if (is_one_of(node, " Clip HardSigmoid Relu Sigmoid Softsign Tanh ")) return kActivated;
  return kMixed;
}

Distance extended(Distance path, Distance step) {
  if (path == kUnreached) return path;
  const Distance mixed = path - (path % kMixed);
  return step == kMixed ? mixed + kMixed : std::max(path, mixed + step);
}

}  // namespace

DataFlow::DataFlow(const ModelProto& model) {
  for (const auto* ports : {&model.graph.inputs, &model.optional_inputs}) {
    for (const ValueProto& input : *ports) define(input.name);
  }
  inputs_ = count_;
  add_nodes(model.graph);
  for (const ValueProto& output : model.graph.outputs) {
    outputs_.push_back(count_++);
    link(output.name, outputs_.back(), kCopied);
  }
}

size_t DataFlow::define(std::string_view name) {
  if (!name.empty()) values_[name] = count_;
  return count_++;
}

void DataFlow::link(std::string_view from, size_t to, Distance distance) {
  if (const auto found = values_.find(from); found != values_.end())
    edges_.push_back({found->second, to, distance});
}

void DataFlow::add_nodes(const GraphProto& graph) {
  for (const NodeProto* node : schedule(graph)) {
    if (!is_one_of(*node, " Constant Shape Size ")) add_node(*node);
  }
}

void DataFlow::add_node(const NodeProto& node) {
  const size_t hub = count_++;  // so a node needs inputs + outputs edges, not inputs * outputs
  // The outputs of an If share only its condition, so none may pass for a copy of another.
  const bool is_if = node.op == "If";
  for (size_t i = 0; i < node.inputs.size(); ++i)
    link(node.inputs[i], hub, is_if ? kCopied : distance_through(node, i));
  if (is_one_of(node, " Loop Scan ")) {
    for (const std::string_view name : names_read(node)) link(name, hub, kMixed);
  }
  std::vector<size_t> outputs;
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    outputs.push_back(count_++);
    edges_.push_back({hub, outputs.back(), is_if ? kMixed : kCopied});
  }
  add_shortcuts(node, outputs);
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!node.outputs[i].empty()) values_[node.outputs[i]] = outputs[i];
  }
}

// Adds the edges from an input to one particular output of a node.
void DataFlow::add_shortcuts(const NodeProto& node, const std::vector<size_t>& outputs) {
  const auto pass = [&](size_t input, size_t output, Distance distance) {
    if (input < node.inputs.size() && output < outputs.size())
      link(node.inputs[input], outputs[output], distance);
  };
  if (node.is_recurrent()) {
    constexpr size_t kInitialH = 5;  // c follows it
    pass(kInitialH, 0, kGated);      // the last step of the sequence may serve as the state
    for (const size_t part : {0, 1}) {
      pass(kInitialH + part, 1 + part, kCopied);
      initial_states_.push_back(count_++);
      if (kInitialH + part < node.inputs.size())
        link(node.inputs[kInitialH + part], initial_states_.back(), kCopied);
    }
  } else if (is_one_of(node, " CausalConvWithState LinearAttention ")) {
    pass(3, 1, kCopied);
  } else if (node.op == "Attention") {
    for (const size_t cache : {1, 2}) pass(3 + cache, cache, kCopied);
  } else if (node.op == "Loop") {
    for (size_t i = 2; i < node.inputs.size(); ++i) pass(i, i - 2, kCopied);
  } else if (node.op == "Scan") {
    const int64_t scanned = node.attribute_or<int64_t>("num_scan_inputs", 0).value_or(0);
    for (int64_t i = 0; scanned > 0 && i < std::ssize(node.inputs) - scanned; ++i)
      pass(i, i, kCopied);
  } else if (node.op == "If") {
    for (const auto& attribute : node.attributes) {
      const auto* branch = std::get_if<Subgraph>(&attribute.second);
      if (branch == nullptr) continue;
      add_nodes(**branch);
      for (size_t i = 0; i < std::min(outputs.size(), (*branch)->outputs.size()); ++i)
        link((*branch)->outputs[i].name, outputs[i], kCopied);
    }
  }
}

void DataFlow::propagate(std::vector<Distance>& distances) const {
  for (const auto& [from, to, distance] : edges_)
    distances[to] = std::min(distances[to], extended(distances[from], distance));
}

DataFlow::Reach DataFlow::from_input(std::string_view name) const {
  std::vector<Distance> distances(count_, kUnreached);
  if (const auto found = values_.find(name); found != values_.end())
    distances[found->second] = kCopied;
  propagate(distances);
  Reach reach;
  for (const size_t output : outputs_) reach.outputs.push_back(distances[output]);
  reach.starts_recurrence = std::ranges::any_of(
      initial_states_, [&](size_t value) { return distances[value] == kCopied; });
  return reach;
}

bool DataFlow::is_used_further(size_t output) const {
  std::vector<Distance> distances(count_, kUnreached);
  distances[outputs_[output]] = kCopied;
  // Back to the computed values that the output is a copy of.
  for (size_t i = edges_.size(); i-- > 0;) {
    const auto& [from, to, distance] = edges_[i];
    if (distance == kCopied && distances[to] == kCopied && from >= inputs_)
      distances[from] = kCopied;
  }
  propagate(distances);
  return std::ranges::any_of(outputs_, [&](size_t other) {
    return distances[other] != kCopied && distances[other] != kUnreached;
  });
}

}  // namespace nestrnn::internal::onnx
