#include "nestrnn/io/graph.h"

#include <algorithm>

#include "core/internal/check.h"
#include "io/internal/loaded_cell.h"
#include "io/src/elements.h"
#include "io/src/onnx/arguments.h"
#include "io/src/onnx/loaded_graph.h"
#include "rnn/internal/originals.h"

namespace nestrnn {

using namespace internal;
using onnx::LoadedGraph;

namespace {

std::vector<std::string> keys_of(const Structure& dict) {
  std::vector<std::string> keys(dict.size());
  for (size_t i = 0; i < keys.size(); ++i) keys[i] = dict.key(i);
  return keys;
}

}  // namespace

const std::shared_ptr<const LoadedGraph>& LoadedGraph::of(const Graph& graph) {
  require(graph.loaded_ != nullptr, "this Graph was moved from");
  return graph.loaded_;
}

Graph LoadedGraph::load(const FileOrBytes& source, const LoadOptions& options) {
  synchronize(options.device);  // a device that is missing is no fault of the file
  Graph graph = with_context(source.name(),
                             [&] { return Graph(std::make_shared<LoadedGraph>(source, options)); });
  release_freed_memory();
  return graph;
}

Graph Graph::load(const std::filesystem::path& path, const LoadOptions& options) {
  return LoadedGraph::load({path}, options);
}

Graph Graph::load_bytes(std::string_view bytes, const LoadOptions& options) {
  return LoadedGraph::load({.bytes = bytes}, options);
}

const ModelMetadata& Graph::metadata() const { return LoadedGraph::of(*this)->metadata; }
const std::vector<GraphPort>& Graph::inputs() const { return LoadedGraph::of(*this)->inputs; }
const std::vector<GraphPort>& Graph::outputs() const { return LoadedGraph::of(*this)->outputs; }
const std::vector<StatePair>& Graph::state() const { return LoadedGraph::of(*this)->state; }

const std::vector<GraphPort>& Graph::optional_inputs() const {
  return LoadedGraph::of(*this)->optional_inputs;
}

const Timing& Graph::timing() const { return LoadedGraph::of(*this)->timing; }
std::vector<std::string> Graph::uncarried() const { return LoadedGraph::of(*this)->uncarried; }

Arrays Graph::run(const Arrays& inputs, const GraphRunOptions& options) const {
  const LoadedGraph& graph = *LoadedGraph::of(*this);
  std::vector<std::string> optional;
  onnx::Tensors values;
  for (const GraphPort& port : graph.optional_inputs) {
    if (const auto found = inputs.find(port.name); found != inputs.end()) {
      optional.push_back(port.name);
      values.emplace_back(found->second);
    }
  }
  onnx::append_arguments(graph, inputs, values);
  for (const auto& input : inputs) {
    if (std::ranges::find(optional, input.first) == optional.end())
      onnx::port_named(graph.inputs, input.first, "input");
  }
  const auto variant = optional.empty() ? nullptr : graph.variant(optional);
  Arrays outputs;
  for (size_t i = 0; Tensor & result : (variant ? *variant : graph).run(values, options))
    outputs[graph.outputs[i++].name] = std::move(result);
  synchronize(graph.translation.device);
  return outputs;
}

Cell Graph::cell() const { return onnx::graph_cell(LoadedGraph::of(*this)); }

LoadedCell internal::load_graph(const FileOrBytes& source, const LoadOptions& options) {
  const LoadBudget budget(options.limits);  // the cell may compile
  const Graph graph = LoadedGraph::load(source, options);
  const Cell cell = with_context(source.name(), [&] {
    Cell compiled = graph.cell();
    Deadline::check();  // running out of time would silently leave the cell with no plan
    return compiled;
  });
  const CellSpec& spec = cell.spec();
  std::vector<std::string> carried_names;
  for (size_t i = 0; i < graph.inputs().size(); ++i) {
    const std::string& name = graph.inputs()[i].name;
    if (LoadedGraph::of(graph)->is_carried(i) && name.starts_with("state/"))
      carried_names.push_back(name);
  }
  return {.cell = cell,
          .input_names = keys_of(spec.input.value_or(tuple<TensorSpec>()).structure()),
          .output_names = keys_of(spec.output.structure()),
          .state_names = keys_of(spec.state.structure()),
          .description = LoadedGraph::of(graph)->description,
          .fingerprint = LoadedGraph::of(graph)->fingerprint,
          .device = options.device,
          .metadata = graph.metadata(),
          .timing = graph.timing(),
          .uncarried = graph.uncarried(),
          .carried_names = std::move(carried_names)};
}

}  // namespace nestrnn
