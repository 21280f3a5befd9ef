#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <string>

#include "nestrnn/io/arrays.h"
#include "nestrnn/io/load_options.h"

namespace nestrnn::cli {

struct JobArguments {
  std::string model_path;
  std::string input_path;
  std::string initial_state_path;
  LoadOptions load;
  bool batch_major = false;
  int threads = 1;
  std::optional<std::chrono::milliseconds> time_limit;
};

/// A model and an input file that fits it: what `run` runs, and `bench` times. `make_job` runs it
/// once.
class Job {
 public:
  virtual ~Job() = default;

  virtual void run() = 0;
  virtual std::string description() const = 0;

  /// The outputs and the final state of the last run.
  virtual Arrays results() const = 0;
};

std::unique_ptr<Job> make_job(const JobArguments& arguments);

/// The arrays of the input file, for a file of weights. A bare npy is `input`.
Arrays read_weights_inputs(const JobArguments& arguments);

/// Runs a file of weights one step at a time, and returns the outputs and the final state.
Arrays stream_weights(const JobArguments& arguments);

}  // namespace nestrnn::cli
