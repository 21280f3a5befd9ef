// `nestrnn stream` on a recording: it is cut into the graph's frames, and each channel is a stream.
#include <algorithm>

#include "audio.h"
#include "commands.h"
#include "data.h"
#include "graph_job.h"
#include "nestrnn/core/ops.h"
#include "output.h"
#include "stream_frames.h"
#include "text.h"

namespace nestrnn::cli {
namespace {

const GraphPort& audio_input(const Graph& graph) {
  std::vector<const GraphPort*> ports;
  std::vector<std::string> names;
  for (const GraphPort& port : graph.inputs()) {
    if (is_state_input(graph, port.name)) continue;
    ports.push_back(&port);
    names.push_back(port.name);
  }
  if (ports.size() != 1) {
    refuse(
        fmt::format("a recording feeds one input, and the graph takes {}: name its state with "
                    "--auto-state or --state, and fix the others with --bind",
                    fmt::join(names, ", ")));
  }
  const TensorSpec& spec = ports[0]->spec;
  const auto is_long = [](int64_t size) { return size > 1; };
  if (!is_floating(spec.dtype()) || !spec.has_rank() ||
      std::ranges::count_if(spec.shape(), is_long) > 1)
    refuse(
        fmt::format("the input {} is {}, which is no run of samples", names[0], to_string(spec)));
  return *ports[0];
}

// The samples lie along the time axis, the one long axis, or else the last open one.
Shape frame_shape(const Graph& graph, const GraphPort& port, std::optional<int64_t> frame_size) {
  Shape shape = port.spec.shape();
  int axis = -1;
  for (int i = 0; i < shape.rank(); ++i) {
    if (shape[i] > 1 || (shape[i] == kUnknown && (axis < 0 || shape[axis] == kUnknown))) axis = i;
  }
  if (const auto found = graph.timing().inputs.find(port.name);
      found != graph.timing().inputs.end())
    axis = found->second;
  const bool is_open = axis >= 0 && shape[axis] == kUnknown;
  if (is_open && !frame_size)
    refuse(fmt::format("the input {} takes any number of samples: give --frame-size", port.name));
  std::ranges::replace(shape, kUnknown, 1);
  if (is_open && shape.elements() > 1)
    refuse(fmt::format("the input {} takes {} features a step, not samples", port.name,
                       shape.elements()));
  if (is_open) shape[axis] = *frame_size;
  if (frame_size.value_or(shape.elements()) != shape.elements())
    refuse(fmt::format("--frame-size: the input {} takes {} samples", port.name, shape.elements()));
  return shape;
}

// A file has no standard place for a model's sample rate, but these names are usual.
void check_sample_rate(const Graph& graph, const LoadOptions& options, int rate) {
  for (const char* name : {"sr", "sample_rate", "sampling_rate"}) {
    double expected = rate;
    if (const auto bound = options.bound_inputs.find(name); bound != options.bound_inputs.end()) {
      expected = cast(bound->second, DType::float64).item<double>();
    } else if (const auto& properties = graph.metadata().properties; properties.contains(name)) {
      expected = std::strtod(properties.at(name).c_str(), nullptr);
    }
    if (expected > 0 && expected != rate)
      refuse(fmt::format("it has {} samples a second, and the model's {} is {}: resample it", rate,
                         name, expected));
  }
}

// Of a frame of zeros, so that a graph which gives no audio is refused before the long work.
std::string audio_output(const Graph& graph, const GraphPort& input, const Shape& frame,
                         const JobArguments& arguments) {
  Arrays outputs =
      graph.run({{input.name, zeros(frame, input.spec.dtype(), arguments.load.device)}},
                graph_run_options(arguments));
  for (const StatePair& pair : graph.state()) outputs.erase(pair.output);
  std::erase_if(outputs, [&](const auto& output) {
    return !is_floating(output.second.dtype()) || output.second.size() != frame.elements();
  });
  if (outputs.size() != 1) {
    refuse(
        fmt::format("a WAV needs one output with {} samples a frame, and the graph has {}: write "
                    "an .npz",
                    frame.elements(), outputs.empty() ? "none" : names_of(outputs)));
  }
  return outputs.begin()->first;
}

// Cut to this length, or filled up with silence.
Tensor resized(const Tensor& samples, int64_t length) {
  const int64_t kept = std::min(length, samples.size());
  return concat({slice(reshape(samples, {samples.size()}), 0, 0, kept), zeros({length - kept})}, 0);
}

}  // namespace

void stream_recording(const JobArguments& arguments, std::optional<int64_t> frame_size,
                      const std::string& output_path) {
  require_graph("a recording", arguments.model_path, arguments.load);
  const Graph graph = load_graph(arguments);
  const GraphPort& input = audio_input(graph);
  const Shape frame = frame_shape(graph, input, frame_size);
  Recording recording = about(arguments.input_path, [&] {
    Recording read = read_recording(arguments.input_path, arguments.load.limits.max_bytes);
    check_sample_rate(graph, arguments.load, read.sample_rate);
    return read;
  });
  const std::string audio =
      is_recording(output_path) ? audio_output(graph, input, frame, arguments) : "";
  warn_of_lost_state(graph);

  const int64_t length = recording.samples.shape(0);
  const int64_t count = (length + frame.elements() - 1) / frame.elements();
  std::map<std::string, std::vector<Tensor>> channels;
  for (const Tensor& samples : unstack(recording.samples, 1)) {
    const Tensor frames =
        reshape(resized(samples, count * frame.elements()), frame.with_axis(0, count));
    const Arrays inputs{{input.name, cast(frames, input.spec.dtype()).to(arguments.load.device)}};
    for (const auto& [name, output] : stream_frames(graph, inputs, arguments, false))
      channels[name].push_back(output.to(Device::cpu()));
  }

  if (!audio.empty()) {
    for (Tensor& channel : channels[audio])
      channel = resized(cast(channel, DType::float32), length);
    recording.samples = stack(channels[audio], 1);
    return write_wav(output_path, recording);
  }
  Arrays outputs;
  for (const auto& [name, all] : channels) outputs[name] = all.size() == 1 ? all[0] : stack(all);
  deliver(outputs, output_path);
}

}  // namespace nestrnn::cli
