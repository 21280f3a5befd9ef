#include "commands.h"
#include "data.h"
#include "graph_job.h"
#include "nestrnn/core/layout.h"
#include "output.h"
#include "text.h"

namespace nestrnn::cli {
namespace {

int64_t count_frames(const Arrays& frames) {
  if (frames.empty()) refuse("expected an input that is not state, to take frames from");
  const auto& [first_name, first] = *frames.begin();
  for (const auto& [name, array] : frames) {
    if (array.rank() == 0 || array.shape(0) == 0)
      refuse(fmt::format("{}: expected a leading axis of frames, got {}", name, brief(array)));
    if (array.shape(0) != first.shape(0))
      refuse(fmt::format("{} has {} frames, and {} has {}", name, array.shape(0), first_name,
                         first.shape(0)));
  }
  return first.shape(0);
}

Arrays stream_graph(const JobArguments& arguments) {
  const Graph graph = load_graph(arguments);
  Arrays frames = read_graph_inputs(graph, arguments);
  if (graph.state().empty()) warn_of_no_state();
  Arrays inputs;
  for (const StatePair& pair : graph.state()) inputs.insert(frames.extract(pair.input));

  std::map<std::string, std::vector<Tensor>> outputs;
  const int64_t count = about(arguments.input_path, [&] { return count_frames(frames); });
  for (int64_t t = 0; t < count; ++t) {
    for (const auto& [name, all] : frames) inputs[name] = squeeze(slice(all, 0, t, t + 1), 0);
    Arrays results = about(fmt::format("{}: frame {}", arguments.input_path, t),
                           [&] { return graph.run(inputs, graph_run_options(arguments)); });
    for (const StatePair& pair : graph.state()) {
      inputs[pair.input] = results[pair.output];
      if (arguments.load.carry_state) results.erase(pair.output);  // which the file's graph lacks
    }
    for (const auto& [name, result] : results) outputs[name].push_back(result);
  }
  Arrays stacked;
  for (const auto& output : outputs)
    stacked[output.first] = about(output.first, [&] { return stack(output.second); });
  return stacked;
}

}  // namespace

void stream_command(const JobArguments& arguments, const std::string& output_path) {
  check_output(output_path,
               {arguments.model_path, arguments.input_path, arguments.initial_state_path});
  deliver(is_onnx(arguments.model_path) ? stream_graph(arguments) : stream_weights(arguments),
          output_path);
}

}  // namespace nestrnn::cli
