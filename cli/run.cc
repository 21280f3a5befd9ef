#include <filesystem>

#include "commands.h"
#include "nestrnn/core/error.h"
#include "text.h"

namespace nestrnn::cli {

void run_command(const JobArguments& arguments, const std::string& output_path) {
  for (const std::string& source : {arguments.model_path, arguments.input_path}) {
    std::error_code ignored;
    if (std::filesystem::equivalent(source, output_path, ignored)) {
      throw Error(ErrorCode::invalid_argument,
                  output_path + ": the output would replace " + source);
    }
  }
  const Job job(arguments);
  const Arrays results = job.results();
  if (output_path.empty()) {
    fmt::print("{}\n", job.model().description());
    print_arrays(results);
  } else if (output_path.ends_with(".npy")) {
    write_arrays(output_path, {FileFormat::npy, {*results.find("output")}});
  } else {
    const bool safetensors = output_path.ends_with(".safetensors");
    write_arrays(output_path, {safetensors ? FileFormat::safetensors : FileFormat::npz, results});
  }
}

}  // namespace nestrnn::cli
