#include "io/src/onnx/loaded_graph.h"

#include <algorithm>

#include "core/internal/budgets.h"
#include "io/internal/digest.h"
#include "io/src/elements.h"
#include "io/src/names.h"
#include "io/src/onnx/carry_state.h"
#include "io/src/onnx/fuse.h"
#include "io/src/onnx/fuse_recurrences.h"
#include "nestrnn/core/layout.h"
#include "nestrnn/nest/specs.h"

namespace nestrnn::internal::onnx {
namespace {

void refuse_options_for_weights(const LoadOptions& options) {
  require(options.weights == WeightSource::pytorch && options.prefix.empty() &&
              options.activation == Activation::tanh() && !options.gate_activation,
          "a source, prefix or activation is for files of weights; an ONNX graph has its own");
  require(!options.carry_state || options.state.empty(),
          "expected state pairs or carry_state, got both");
}

void bind_input(GraphProto& graph, const std::string& name, Tensor value) {
  const size_t index = port_named({graph.inputs.begin(), graph.inputs.end()}, name, "input");
  const TensorSpec& spec = graph.inputs[index].spec;
  with_context(printable(name), [&] {
    // A number may stand for a tensor of one element.
    while (spec.has_rank() && value.size() == 1 && value.rank() < spec.shape().rank())
      value = expand_dims(value, 0);
    graph.initializers[name] = convert_to_signature(spec, value.to(Device::cpu())).leaf().clone();
  });
  graph.inputs.erase(graph.inputs.begin() + static_cast<int64_t>(index));
}

void check_pairs(const LoadedGraph& graph) {
  std::set<std::string_view> seen;
  for (const auto& [input, output] : graph.state) {
    const TensorSpec& in = graph.inputs[port_named(graph.inputs, input, "input")].spec;
    const TensorSpec& out = graph.outputs[port_named(graph.outputs, output, "output")].spec;
    require(seen.insert(input).second, "the state input {} is named twice", printable(input));
    require(is_compatible(in, out), "the output {} is {}, and can't feed {}, which is {}",
            printable(output), out, printable(input), in);
  }
}

std::string describe_graph(const ModelProto& model) {
  std::map<std::string_view, int64_t> counts;
  int64_t nodes = 0;
  for_each_node(model.graph, [&](const NodeProto& node) {
    ++nodes;
    if (node.is_recurrent()) ++counts[node.op];
  });
  std::string text = fmt::format("ONNX graph, {} node{}", nodes, nodes == 1 ? "" : "s");
  for (const auto& [op, count] : counts) text += fmt::format(", {} {}", count, op);
  return text;
}

}  // namespace

size_t port_named(const std::vector<GraphPort>& ports, const std::string& name,
                  std::string_view kind) {
  const auto found = std::ranges::find(ports, name, &GraphPort::name);
  if (found == ports.end()) {
    std::vector<std::string> names(ports.size());
    std::ranges::transform(ports, names.begin(), &GraphPort::name);
    fail(ErrorCode::invalid_argument, "the graph has no {} named {}; it has {}", kind,
         printable(name), list_names(names));
  }
  return found - ports.begin();
}

LoadedGraph::LoadedGraph(const std::filesystem::path& path, const LoadOptions& options)
    : state(options.state) {
  refuse_options_for_weights(options);
  const MemoryBudget budget(bytes_for_a_load(options.limits));
  ModelProto model = read_model(path, options.limits);
  Digest digest;
  digest.add(model.digest).add(options.carry_state ? "carried" : "");
  for (const auto& [name, value] : options.bound_inputs) {
    bind_input(model.graph, name, value);
    digest.add(name).add(model.graph.initializers[name]);
  }
  fuse_recurrences(model, options.limits, !options.carry_state && options.device.is_cpu());
  if (options.carry_state) {
    Carried result = carry_state(model, state, options);
    carried = result.count;
    first_state = std::move(result.first_state);
    timing = std::move(result.timing);
  } else {
    for (const std::string& node : hidden_recurrences(model, state, options.limits)) {
      uncarried.push_back(node + " starts afresh in every call; carry_state (--carry-state) carries its state");
    }
  }
  description = describe_graph(model);
  fuse(model.graph);
  const bool is_streamed = options.carry_state || !options.state.empty();
  translation = translate(model, {options.device, options.precision, !is_streamed}, options.limits);

  inputs.assign(model.graph.inputs.begin(), model.graph.inputs.end());
  outputs.assign(model.graph.outputs.begin(), model.graph.outputs.end());
  for (const ValueProto& input : model.graph.inputs) axis_names.push_back(input.axis_names);
  for (size_t i = carried; i > 0; --i) {
    const std::string& name = inputs[inputs.size() - i].name;
    outputs[outputs.size() - i].name = name;
    state.push_back({name, name});
  }
  check_pairs(*this);
  std::map<std::string, std::string> in_order;
  for (const auto& [input, output] : state) in_order[input] = output;
  for (const auto& [input, output] : in_order) digest.add(input).add(output);
  fingerprint = digest.text();

  if (!options.device.is_cpu()) return;
  const auto function = [this](Inputs values) {
    const Tensors results = evaluate(values);
    return Results(results.begin(), results.end());
  };
  plans_.emplace(function, std::vector<TensorSpec>(), false, description);
}

}  // namespace nestrnn::internal::onnx
