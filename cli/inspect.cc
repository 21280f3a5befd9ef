#include <algorithm>
#include <sstream>

#include "commands.h"
#include "data.h"
#include "graph_job.h"
#include "nestrnn/core/error.h"
#include "nestrnn/io/graph.h"
#include "nestrnn/nest/algorithms.h"
#include "nestrnn/nest/print.h"
#include "nestrnn/serve/diagnostics.h"
#include "nestrnn/serve/model.h"
#include "stream_command_line.h"
#include "text.h"

namespace nestrnn::cli {
namespace {

void print_model(const Model& model) {
  const CellSpec& spec = model.cell().spec();
  auto name = model.state_names().begin();
  const auto label = [&](const TensorSpec& leaf) {
    return to_string(leaf) + "  " + escaped(*name++);
  };
  fmt::print("model: {}\n", model.description());
  if (spec.input) fmt::print("input, each step: {}\n", escaped(to_string(*spec.input)));
  fmt::print("output, each step: {}\n", escaped(to_string(spec.output)));
  fmt::print("state: {}", to_tree(map_structure(label, spec.state)));
}

void print_ports(std::string_view kind, const std::vector<GraphPort>& ports) {
  for (const auto& [name, spec] : ports)
    fmt::print("{}: {}  {}\n", kind, escaped(name), to_string(spec));
}

void print_metadata(const ModelMetadata& metadata) {
  const auto print = [](std::string_view label, const std::string& text) {
    if (!text.empty()) fmt::print("{}: {}\n", label, escaped(text));
  };
  print("producer", metadata.producer_name);
  print("producer version", metadata.producer_version);
  print("domain", metadata.domain);
  if (metadata.model_version != 0) fmt::print("model version: {}\n", metadata.model_version);
  print("doc string", metadata.doc_string);
  print("graph name", metadata.graph_name);
  for (const auto& [key, value] : metadata.properties)
    fmt::print("metadata: {} = {}\n", escaped(key), escaped(value));
}

void print_timing(const Timing& timing) {
  if (timing.inputs.empty()) return;
  for (const auto& [name, axis] : timing.inputs)
    fmt::print("time: input {}, axis {}\n", escaped(name), axis);
  for (const auto& [name, output] : timing.outputs)
    fmt::print("time: output {}, axis {}, delay {}\n", escaped(name), output.axis, output.delay);
  fmt::print("delay, in steps: {}\nchunk multiple: {}\n", timing.delay, timing.chunk_multiple);
}

// Prints how to stream the graph. It adds --auto-state unless the given flags carry all the state.
void print_streaming(const std::string& path, Graph graph, LoadOptions options) {
  const std::vector<std::string> uncarried = graph.uncarried();
  for (const std::string& sentence : uncarried) fmt::print("not carried: {}\n", sentence);
  if (!options.auto_state && !options.carry_state &&
      (options.state.empty() || !uncarried.empty())) {
    options.auto_state = true;
    try {
      graph = Graph::load(path, options);
    } catch (const Error& error) {
      fmt::print("it does not stream with --auto-state: {}\n", escaped(error.what()));
      return;
    }
  }
  print_timing(graph.timing());
  fmt::print("to stream it: {}\n", stream_command_line(path, graph, options));
}

void inspect_onnx(const std::string& path, const LoadOptions& options, bool check) {
  const GraphSummary summary = inspect_graph(path, options);
  fmt::print("{}: ONNX graph, opset {}\n", escaped(path), summary.opset);
  print_metadata(summary.metadata);
  print_ports("input", summary.inputs);
  print_ports("optional input", summary.optional_inputs);
  print_ports("output", summary.outputs);
  for (const std::string& node : summary.recurrent_nodes) fmt::print("recurrent: {}\n", node);
  for (const auto& [input, output] : summary.likely_state)
    fmt::print("likely state: --state {}={}\n", escaped(input), escaped(output));
  for (const std::string& item : summary.unsupported) fmt::print("unsupported: {}\n", item);
  if (!summary.unsupported.empty()) {
    if (check)
      refuse(fmt::format("{}: not supported: {}", path, fmt::join(summary.unsupported, ", ")));
    return;
  }
  std::optional<Graph> graph;
  try {
    graph = Graph::load(path, options);
    if (!graph->state().empty()) print_model(Model::load(path, options));
  } catch (const Error& error) {
    if (check) throw;
    fmt::print("it does not load: {}\n", escaped(error.what()));
    return;
  }
  fmt::print("it loads\n");
  print_streaming(path, *graph, options);
}

// In the order of the cell's input leaves. Empty if there is no input file.
std::vector<TensorSpec> input_shapes(const JobArguments& arguments) {
  if (arguments.input_path.empty()) return {};
  const Graph graph = load_graph(arguments);
  std::vector<std::pair<std::string, Nest<TensorSpec>>> entries;
  for (const auto& [name, array] : read_graph_inputs(graph, arguments)) {
    if (!is_state_input(graph, name)) entries.emplace_back(name, spec_of(array));
  }
  const Nest<TensorSpec> specs = dict_of(entries);
  return {specs.leaves().begin(), specs.leaves().end()};
}

bool has_open_sizes(const Model& model) {
  const std::optional<Nest<TensorSpec>>& input = model.cell().spec().input;
  // The first axis is the batch.
  return input && std::ranges::any_of(input->leaves(), [](const TensorSpec& leaf) {
           return std::ranges::count(leaf.shape().without_axis(0), kUnknown) > 0;
         });
}

}  // namespace

void inspect_command(const std::string& path, const LoadOptions& options, bool check) {
  if (is_onnx(path)) return inspect_onnx(path, options, check);
  const ArrayFile file = read_arrays(path, {options.prefix, options.limits});
  int64_t values = 0;
  for (const auto& array : file.arrays) values += array.second.size();
  fmt::print("{}: {} tensor{}, {} values\n", escaped(path), file.arrays.size(),
             file.arrays.size() == 1 ? "" : "s", values);
  print_arrays(file.arrays);
  print_metadata({.properties = file.metadata});
  try {
    print_model(Model::load(path, options));
  } catch (const Error& error) {
    if (check) throw;
    // A file of inputs or results is worth inspecting too.
    fmt::print("no model: {}\n", escaped(error.what()));
  }
  fmt::print("instruction set: {}\n", instruction_set());
}

void print_plan(const JobArguments& arguments) {
  require_graph("--plan", arguments.model_path, arguments.load);
  const Model model = Model::load(arguments.model_path, arguments.load);
  const std::vector<TensorSpec> inputs = input_shapes(arguments);
  if (inputs.empty() && has_open_sizes(model))
    fmt::print("open sizes are taken as 1; give an INPUT file after the graph to use its shapes\n");
  std::istringstream plan(detail::describe_plan(model, inputs));
  for (std::string line; std::getline(plan, line);) fmt::print("{}\n", escaped(line));
}

}  // namespace nestrnn::cli
