#include <algorithm>

#include "io/src/onnx/row_calls.h"
#include "nest/internal/checks.h"
#include "nestrnn/nest/algorithms.h"

namespace nestrnn::internal::onnx {
namespace {

using Entries = std::vector<std::pair<std::string, Nest<size_t>>>;

TensorSpec rows_of(const GraphPort& port, bool is_state) {
  if (!port.spec.has_rank())
    fail(ErrorCode::unsupported, "{} has no declared rank, which a cell needs",
         printable(port.name));
  Shape row = port.spec.shape();
  if (is_state) std::ranges::replace(row, kUnknown, 1);
  return per_row(row, port.spec.dtype());
}

class GraphCell {
 public:
  explicit GraphCell(const std::shared_ptr<const LoadedGraph>& graph)
      : graph_(graph), calls_(graph) {
    Entries inputs;
    Entries outputs;
    Entries state_in;
    Entries state_out;
    for (const auto& [input, output] : graph->state) {
      state_in.emplace_back(input, port_named(graph->inputs, input, "input"));
      state_out.emplace_back(input, port_named(graph->outputs, output, "output"));
    }
    for (size_t i = 0; i < graph->inputs.size(); ++i) {
      const std::string& name = graph->inputs[i].name;
      if (std::ranges::count(graph->state, name, &StatePair::input) == 0)
        inputs.emplace_back(name, i);
    }
    // A graph that gives nothing but state gives that as its output too.
    for (const bool takes_state : {false, true}) {
      for (size_t i = 0; i < graph->outputs.size(); ++i) {
        const std::string& name = graph->outputs[i].name;
        if (takes_state || std::ranges::count(graph->state, name, &StatePair::output) == 0)
          outputs.emplace_back(name, i);
      }
      if (!outputs.empty()) break;
    }
    require(!inputs.empty(), "a cell needs an input that is neither state nor bound");
    inputs_ = dict_of(inputs);
    outputs_ = dict_of(outputs);
    state_in_ = dict_of(state_in);
    state_out_ = dict_of(state_out);
  }

  CellSpec spec() const {
    const auto specs = [](const Nest<size_t>& places, const std::vector<GraphPort>& ports,
                          bool is_state) {
      return map_structure([&](size_t i) { return rows_of(ports[i], is_state); }, places);
    };
    return {specs(inputs_, graph_->inputs, false), specs(outputs_, graph_->outputs, false),
            specs(state_in_, graph_->inputs, true)};
  }

  Step step(const Nest<Tensor>& input, const Nest<Tensor>& state) const {
    require(input.leaves()[0].shape(0) > 0, "a graph needs at least one row");
    Tensors rows(graph_->inputs.size());
    const auto place = [&](size_t i, const Tensor& leaf) { rows[i] = leaf; };
    map_structure(place, inputs_, input);
    map_structure(place, state_in_, state);
    const Tensors results = calls_(rows);
    const auto pick = [&](size_t i) { return results[i]; };
    return {map_structure(pick, outputs_), map_structure(pick, state_out_)};
  }

 private:
  std::shared_ptr<const LoadedGraph> graph_;
  RowCalls calls_;
  // For each leaf, its place among the graph's inputs or outputs.
  Nest<size_t> inputs_;
  Nest<size_t> outputs_;
  Nest<size_t> state_in_;
  Nest<size_t> state_out_;
};

}  // namespace

Cell graph_cell(const std::shared_ptr<const LoadedGraph>& graph) {
  const auto cell = std::make_shared<const GraphCell>(graph);
  return strict_cell(cell->spec(), [cell](const Nest<Tensor>& input, const Nest<Tensor>& state) {
    return cell->step(input, state);
  });
}

}  // namespace nestrnn::internal::onnx
