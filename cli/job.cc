#include "job.h"

#include "data.h"
#include "text.h"

namespace nestrnn::cli {

Job::Job(const JobArguments& arguments)
    : model_(Model::load(arguments.model_path, arguments.load)),
      session_(model_, {.threads = arguments.threads}),
      options_{.time_major = !arguments.batch_major} {
  ArrayFile file = read_arrays(arguments.input_path);
  if (file.format == FileFormat::npy) file.arrays = {{"input", file.arrays.begin()->second}};
  const TrainableInitialState start =
      read_initial_state(arguments.initial_state_path, model_, arguments.load.device);
  about(arguments.input_path, [&] {
    take_inputs(file.arrays, start, arguments.load.device);
    run();  // what only the run can judge, such as the lengths, is still about this file
  });
}

void Job::take_inputs(Arrays& arrays, const TrainableInitialState& start, Device device) {
  const Tensor input = take_input(arrays, model_, !options_.time_major);
  const int64_t batch = input.shape(options_.time_major ? 1 : 0);
  input_ = input.to(device);
  options_.lengths = take(arrays, "lengths");
  options_.initial_state = take_state(arrays, model_, start(batch));
  arrays.erase("output");  // so that one run's file, with an input added, can start the next
  arrays.erase("target");  // and the data of `tune` can be run
  refuse_others(arrays, fmt::format("input, lengths, {}", fmt::join(model_.state_names(), ", ")));
}

Arrays Job::results() const {
  Arrays arrays{{"output", result_.outputs.leaf()}};
  for (size_t i = 0; const std::string& name : model_.state_names())
    arrays[name] = result_.state.leaves()[i++];
  return arrays;
}

}  // namespace nestrnn::cli
