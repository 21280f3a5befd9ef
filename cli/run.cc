#include "commands.h"
#include "output.h"
#include "text.h"

namespace nestrnn::cli {

void run_command(const JobArguments& arguments, const std::string& output_path) {
  check_output(output_path, arguments.model_path, arguments.load,
               {arguments.input_path, arguments.initial_state_path});
  std::unique_ptr<Job> job = make_job(arguments);
  if (output_path.empty()) fmt::print("{}\n", job->description());
  const Arrays results = job->results();
  job = nullptr;  // ends any worker thread, which could otherwise receive a signal
  deliver(results, output_path);
}

}  // namespace nestrnn::cli
