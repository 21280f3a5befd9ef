#include "commands.h"
#include "output.h"
#include "text.h"

namespace nestrnn::cli {

void run_command(const JobArguments& arguments, const std::string& output_path) {
  check_output(output_path, {arguments.model_path, arguments.input_path});
  if (output_path.empty()) {
    const Job job(arguments);
    fmt::print("{}\n", job.model().description());
    return print_arrays(job.results());
  }
  // The job ends first, and with it any helper thread that could take a signal.
  const Arrays results = Job(arguments).results();
  if (output_path.ends_with(".npy")) {
    write_output(output_path, {FileFormat::npy, {*results.find("output")}});
  } else {
    const bool safetensors = output_path.ends_with(".safetensors");
    write_output(output_path, {safetensors ? FileFormat::safetensors : FileFormat::npz, results});
  }
}

}  // namespace nestrnn::cli
