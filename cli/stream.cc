#include "audio.h"
#include "commands.h"
#include "data.h"
#include "graph_job.h"
#include "output.h"
#include "stream_frames.h"

namespace nestrnn::cli {

void stream_command(const JobArguments& arguments, std::optional<int64_t> frame_size,
                    const std::string& output_path) {
  check_output(output_path, arguments.model_path, arguments.load,
               {arguments.input_path, arguments.initial_state_path});
  if (is_recording(output_path) && extension_of(output_path) != ".wav")
    refuse(output_path + ": audio is written as .wav alone");
  if (is_recording(arguments.input_path))
    return stream_recording(arguments, frame_size, output_path);
  if (frame_size || is_recording(output_path))
    refuse("--frame-size and a WAV as the output need a recording as the input");
  if (!is_onnx(arguments.model_path)) return deliver(stream_weights(arguments), output_path);
  const Graph graph = load_graph(arguments);
  Arrays frames = read_graph_inputs(graph, arguments);
  warn_of_lost_state(graph);
  deliver(stream_frames(graph, std::move(frames), arguments, true), output_path);
}

}  // namespace nestrnn::cli
