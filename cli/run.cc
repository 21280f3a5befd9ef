#include "commands.h"
#include "output.h"
#include "text.h"

namespace nestrnn::cli {

void run_command(const JobArguments& arguments, const std::string& output_path) {
  check_output(output_path,
               {arguments.model_path, arguments.input_path, arguments.initial_state_path});
  if (output_path.empty()) {
    const Job job(arguments);
    fmt::print("{}\n", job.model().description());
    return print_arrays(job.results());
  }
  // The job ends first, and with it any helper thread that could take a signal.
  ArrayFile file{FileFormat::npz, Job(arguments).results()};
  if (output_path.ends_with(".safetensors")) file.format = FileFormat::safetensors;
  if (output_path.ends_with(".npy")) file = {FileFormat::npy, {*file.arrays.find("output")}};
  write_whole([&] { write_arrays(output_path, file); });
}

}  // namespace nestrnn::cli
