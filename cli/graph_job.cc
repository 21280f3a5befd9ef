#include "graph_job.h"

#include <algorithm>

#include "data.h"
#include "text.h"

namespace nestrnn::cli {
namespace {

class GraphJob final : public Job {
 public:
  explicit GraphJob(const JobArguments& arguments)
      : graph_(load_graph(arguments)),
        options_(graph_run_options(arguments)),
        inputs_(read_graph_inputs(graph_, arguments)),
        outputs_(about(arguments.input_path, [&] { return graph_.run(inputs_, options_); })) {}

  void run() override { outputs_ = graph_.run(inputs_, options_); }
  std::string description() const override { return "ONNX graph"; }
  Arrays results() const override { return outputs_; }

 private:
  Graph graph_;
  GraphRunOptions options_;
  Arrays inputs_;
  Arrays outputs_;
};

std::string only_input(const Graph& graph) {
  std::vector<std::string> names;
  for (const GraphPort& port : graph.inputs()) {
    if (!is_state_input(graph, port.name)) names.push_back(port.name);
  }
  if (names.size() != 1)
    refuse(fmt::format("an npy holds one array, and the graph takes {}: use npz, --state or --bind",
                       fmt::join(names, ", ")));
  return names[0];
}

}  // namespace

bool is_state_input(const Graph& graph, const std::string& name) {
  return std::ranges::count(graph.state(), name, &StatePair::input) > 0;
}

Graph load_graph(const JobArguments& arguments) {
  if (arguments.batch_major || !arguments.initial_state_path.empty())
    refuse(
        "--batch-major and --initial-state are for files of weights; a graph has its own inputs");
  return Graph::load(arguments.model_path, arguments.load);
}

void require_graph(const std::string& flag, const std::string& path, const LoadOptions& options) {
  if (is_onnx(path)) return;
  read_arrays(path,
              {options.prefix, options.limits});  // a missing or damaged file gets its own error
  refuse(fmt::format("{} is for ONNX graphs, and {} is a file of arrays", flag, path));
}

GraphRunOptions graph_run_options(const JobArguments& arguments) {
  return {.time_limit = arguments.time_limit, .threads = arguments.threads};
}

void warn_of_no_state() {
  fmt::print(
      stderr,
      "nestrnn: warning: no state passes from frame to frame; see --state and --carry-state\n");
}

Arrays read_graph_inputs(const Graph& graph, const JobArguments& arguments) {
  ArrayFile file = read_arrays(arguments.input_path, {.limits = arguments.load.limits});
  return about(arguments.input_path, [&] {
    if (file.format == FileFormat::npy)
      file.arrays = {{only_input(graph), file.arrays.begin()->second}};
    Arrays inputs;
    std::vector<std::string> names;
    for (const auto* ports : {&graph.inputs(), &graph.optional_inputs()}) {
      for (const GraphPort& port : *ports) {
        if (const Tensor array = take(file.arrays, port.name); array.defined()) {
          inputs[port.name] =
              checked_cast(port.name, array, port.spec.dtype()).to(arguments.load.device);
        }
      }
    }
    for (const GraphPort& port : graph.inputs()) {
      names.push_back(port.name);
      // This call fails at once, and lists all that is missing.
      if (!inputs.contains(port.name) && !is_state_input(graph, port.name)) graph.run(inputs);
    }
    for (const GraphPort& port : graph.outputs()) file.arrays.erase(port.name);
    for (const auto& bound : arguments.load.bound_inputs) file.arrays.erase(bound.first);
    refuse_unused(file.arrays, fmt::format("{}", fmt::join(names, ", ")));
    return inputs;
  });
}

std::unique_ptr<Job> make_graph_job(const JobArguments& arguments) {
  return std::make_unique<GraphJob>(arguments);
}

}  // namespace nestrnn::cli
