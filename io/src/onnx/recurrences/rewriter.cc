#include "io/src/onnx/recurrences/rewriter.h"

#include <algorithm>

#include "core/internal/check.h"
#include "core/internal/tensor_access.h"
#include "io/src/onnx/node_writer.h"
#include "io/src/onnx/schedule.h"
#include "nestrnn/core/ops.h"

namespace nestrnn::internal::onnx::recurrences {
namespace {

// Zeros if it is empty.
Tensor bias_of(const std::vector<float>& values, int64_t units) {
  Tensor bias = zeros({units}).clone();
  std::ranges::copy(values, raw<float>(bias));
  return bias;
}

// Concatenates one part (weights or bias) of every gate, in a recurrent node's layout.
template <class Part>
Tensor concat_gates(const CellStep& cell, const Part& part) {
  std::vector<Tensor> parts;
  parts.reserve(cell.gates.size());
  for (const Gate& gate : cell.gates) parts.push_back(gate.is_negated ? -part(gate) : part(gate));
  return expand_dims(concat(parts, 0), 0);
}

// The shape [1, batch, 1], with the batch of `x`, which has rank 3.
std::string batch_shape(const std::string& x, Rewriter& out) {
  const std::string batch = out.slice(out.add("Shape", {x}), 0, 1, 2);
  return out.add("Concat", {out.integers({1}), batch, out.integers({1})}, {{"axis", int64_t{0}}});
}

std::string with_rank_3(const Fact& rows, Rewriter& out) {
  const std::string name(rows.name);
  return rows.rank() == 3 ? name : out.add("Unsqueeze", {name, out.integers({0})});
}

Rewriter::Attributes attributes_of(const CellStep& cell, bool is_reverse) {
  std::vector<std::string> names;
  std::vector<float> alphas;
  for (const GateFunction& function : cell.functions) {
    names.push_back(function.name);
    if (function.name == "HardSigmoid") alphas.push_back(function.alpha);
  }
  Rewriter::Attributes attributes{{"hidden_size", cell.units()}, {"activations", names}};
  if (!alphas.empty()) attributes["activation_alpha"] = alphas;
  if (cell.linear_before_reset) attributes["linear_before_reset"] = int64_t{1};
  if (is_reverse) attributes["direction"] = std::string("reverse");
  return attributes;
}

}  // namespace

std::string Rewriter::new_name() {
  if (names_ == 0) collect_names(graph_, taken_);
  std::string name = fmt::format("fused/{}", names_++);
  while (taken_.contains(name)) name = fmt::format("fused/{}", names_++);
  return name;
}

std::vector<std::string> Rewriter::add(NodeProto node, size_t count) {
  for (size_t i = 0; i < count; ++i) node.outputs.push_back(new_name());
  return nodes_.emplace_back(std::move(node)).outputs;
}

std::string Rewriter::add(std::string op, std::vector<std::string> inputs, Attributes attributes) {
  return add(NodeProto{std::move(op), {}, std::move(inputs), {}, std::move(attributes)}, 1)[0];
}

std::string Rewriter::constant(const Tensor& value) {
  return constants_.emplace(new_name(), value).first->first;
}

std::string Rewriter::integers(std::initializer_list<int64_t> values) {
  return constant(Tensor::of<int64_t>(values));
}

std::string Rewriter::slice(const std::string& x, int axis, int64_t begin, int64_t end) {
  return add("Slice", {x, integers({begin}), integers({end}), integers({axis})});
}

std::string Rewriter::swap_leading_axes(const std::string& x) {
  return add("Transpose", {x}, {{"perm", std::vector<int64_t>{1, 0, 2}}});
}

void Rewriter::replace(std::string_view name, const std::string& value) {
  if (replaced_.emplace(name).second)
    nodes_.push_back({"Identity", {}, {value}, {std::string(name)}, {}});
}

void Rewriter::commit() {
  if (replaced_.empty()) return;
  for (NodeProto& node : graph_.nodes) {
    for (std::string& output : node.outputs) {
      if (replaced_.contains(output)) output.clear();
    }
  }
  std::ranges::move(nodes_, std::back_inserter(graph_.nodes));
  graph_.initializers.merge(constants_);

  std::vector<NodeProto> live;
  for (const NodeProto* node : schedule(graph_))
    live.push_back(std::move(graph_.nodes[node - graph_.nodes.data()]));
  graph_.nodes = std::move(live);
  Names read;
  for (const NodeProto& node : graph_.nodes) read.merge(names_read(node));
  for (const ValueProto& input : graph_.inputs) read.insert(input.name);
  for (const ValueProto& output : graph_.outputs) read.insert(output.name);
  std::erase_if(graph_.initializers, [&](const auto& pair) { return !read.contains(pair.first); });
}

std::string write_state(const Fact& state, const Recurrence& recurrence, Rewriter& rewriter) {
  std::string rows = with_rank_3(state, rewriter);
  if (state.dim(-2) == recurrence.batch) return rows;
  return rewriter.add("Expand", {rows, batch_shape(recurrence.x, rewriter)});
}

Fused write_recurrence(const CellStep& cell, const Recurrence& recurrence, Rewriter& rewriter) {
  // The original Add nodes broadcast one row of x against many rows of state, which a recurrent
  // node does not.
  Recurrence in = recurrence;
  for (const Fact* state : {in.h, in.c}) {
    if (state == nullptr || state->dim(-2) == recurrence.batch || state->dim(-2) == Dim{1})
      continue;
    in.x = rewriter.add("Expand", {in.x, batch_shape(with_rank_3(*state, rewriter), rewriter)});
    in.batch = {-1};
  }
  const int64_t units = cell.units();
  const Tensor bias = concat(
      {concat_gates(cell, [&](const Gate& gate) { return bias_of(gate.bias, units); }),
       concat_gates(cell, [&](const Gate& gate) { return bias_of(gate.recurrent_bias, units); })},
      1);
  std::vector<std::string> inputs{
      in.x,
      rewriter.constant(concat_gates(cell, [](const Gate& gate) { return transpose(gate.input); })),
      rewriter.constant(
          concat_gates(cell, [](const Gate& gate) { return transpose(gate.recurrent); })),
      rewriter.constant(bias),
      in.lengths,
      in.h != nullptr ? write_state(*in.h, in, rewriter) : ""};
  if (in.c != nullptr) inputs.push_back(write_state(*in.c, in, rewriter));
  const std::vector<std::string> outputs =
      rewriter.add(NodeProto{cell.op, in.label, inputs, {}, attributes_of(cell, in.is_reverse)},
                   in.c != nullptr ? 3 : 2);
  return {rewriter.add("Squeeze", {outputs[0], rewriter.integers({1})}), outputs[1],
          outputs.back()};
}

}  // namespace nestrnn::internal::onnx::recurrences
