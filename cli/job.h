#pragma once

#include <string>

#include "nestrnn/io/arrays.h"
#include "nestrnn/rnn/initial_state.h"
#include "nestrnn/serve/session.h"

namespace nestrnn::cli {

struct JobArguments {
  std::string model_path;
  std::string input_path;
  std::string initial_state_path;
  LoadOptions load;
  bool batch_major = false;
  int threads = 1;
};

/// A model and an input file that fits it: what `run` runs, and `bench` times.
class Job {
 public:
  explicit Job(const JobArguments& arguments);

  void run() { session_.run_into(result_, input_, options_); }

  const Model& model() const { return model_; }

  /// `output` and each leaf of the final state, from the last run.
  Arrays results() const;

 private:
  void take_inputs(Arrays& arrays, const TrainableInitialState& start, Device device);

  Model model_;
  Session session_;
  Nest<Tensor> input_;
  RnnOptions options_;
  RnnResult result_;
};

}  // namespace nestrnn::cli
