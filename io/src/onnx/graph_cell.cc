#include <algorithm>

#include "io/src/onnx/loaded_graph.h"
#include "nest/internal/checks.h"
#include "nestrnn/core/layout.h"
#include "nestrnn/nest/algorithms.h"

namespace nestrnn::internal::onnx {
namespace {

// For each leaf, its index among the graph's inputs or outputs.
using Indices = Nest<size_t>;
using Entries = std::vector<std::pair<std::string, Indices>>;

// For state, `sizes` gives the dynamic dimensions. Any that it lacks are 1.
Nest<TensorSpec> specs_at(const Indices& indices, const std::vector<GraphPort>& ports,
                          const std::map<std::string, Shape>* sizes = nullptr) {
  const auto rows_of = [&](size_t index) {
    const auto& [name, spec] = ports[index];
    if (!spec.has_rank())
      fail(ErrorCode::unsupported, "{} has no declared rank, which a cell needs", printable(name));
    Shape row = spec.shape();
    for (int axis = 0; axis < row.rank() && sizes != nullptr; ++axis) {
      if (row[axis] == kUnknown) row[axis] = sizes->contains(name) ? sizes->at(name)[axis] : 1;
    }
    return per_row(row, spec.dtype());
  };
  return map_structure(rows_of, indices);
}

// The ports that no pair names.
Entries other_ports(const std::vector<GraphPort>& ports, const std::vector<StatePair>& state,
                    std::string StatePair::* side) {
  Entries entries;
  for (size_t i = 0; i < ports.size(); ++i) {
    if (std::ranges::count(state, ports[i].name, side) == 0) entries.emplace_back(ports[i].name, i);
  }
  return entries;
}

std::vector<size_t> joined(const Indices& first, const Indices& second) {
  std::vector<size_t> all(first.leaves().begin(), first.leaves().end());
  all.insert(all.end(), second.leaves().begin(), second.leaves().end());
  return all;
}

Nest<Tensor> first_row(const LoadedGraph& graph, const Indices& indices,
                       const Nest<TensorSpec>& specs) {
  const auto row_of = [&](size_t index, const TensorSpec& spec) {
    const std::string& name = graph.inputs[index].name;
    const auto found = graph.initial_state.find(name);
    if (found == graph.initial_state.end()) return Tensor();
    return with_context("the first value of " + printable(name), [&] {
      return broadcast_to(found->second.to(graph.translation.device), with_batch(spec, 1).shape());
    });
  };
  return map_structure(row_of, indices, specs);
}

}  // namespace

Cell graph_cell(const std::shared_ptr<const LoadedGraph>& graph) {
  Entries before;
  Entries after;
  for (const auto& [input, output] : graph->state) {
    before.emplace_back(input, port_named(graph->inputs, input, "input"));
    after.emplace_back(input, port_named(graph->outputs, output, "output"));
  }
  const Indices state_in = dict_of(before);
  const Indices state_out = dict_of(after);
  const Indices inputs = dict_of(other_ports(graph->inputs, graph->state, &StatePair::input));
  require(!inputs.leaves().empty(), "a cell needs an input that is neither state nor bound");
  // If all the graph's outputs are state, they are the cell's outputs too.
  Entries others = other_ports(graph->outputs, graph->state, &StatePair::output);
  if (others.empty()) {
    others = other_ports(graph->outputs, {}, &StatePair::output);
    others.erase(others.end() - static_cast<int64_t>(graph->carried), others.end());
  }
  const Indices outputs = dict_of(others);

  const auto function = [graph, takes = joined(inputs, state_in),
                         gives = joined(outputs, state_out)](Inputs in) {
    Tensors arguments(takes.size());
    for (size_t i = 0; i < takes.size(); ++i) arguments[takes[i]] = in[i];
    const Tensors all = graph->evaluate(arguments);
    Results results;
    for (const size_t index : gives) results.push_back(all[index]);
    return results;
  };
  const Nest<TensorSpec> state = specs_at(state_in, graph->inputs, &graph->row_shapes);
  return compiled_cell({specs_at(inputs, graph->inputs), specs_at(outputs, graph->outputs), state},
                       function, graph->description, graph->translation.device,
                       graph->translation.limits, first_row(*graph, state_in, state));
}

}  // namespace nestrnn::internal::onnx
