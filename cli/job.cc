#include "job.h"

#include "concatenator.h"
#include "data.h"
#include "graph_job.h"
#include "nestrnn/core/ops.h"
#include "nestrnn/serve/streams.h"
#include "text.h"

namespace nestrnn::cli {
namespace {

class WeightsJob final : public Job {
 public:
  explicit WeightsJob(const JobArguments& arguments)
      : model_(Model::load(arguments.model_path, arguments.load)),
        session_(model_, {.threads = arguments.threads, .time_limit = arguments.time_limit}),
        options_{.time_major = !arguments.batch_major} {
    Arrays arrays = read_weights_inputs(arguments);
    const TrainableInitialState start =
        read_initial_state(arguments.initial_state_path, model_, arguments.load);
    about(arguments.input_path, [&] { take_inputs(arrays, start); });
  }

  void run() override { session_.run_into(result_, input_, options_); }
  std::string description() const override { return model_.description(); }

  Arrays results() const override {
    Arrays arrays{{"output", result_.outputs.leaf()}};
    for (size_t i = 0; const std::string& name : model_.state_names())
      arrays[name] = result_.state.leaves()[i++];
    return arrays;
  }

  void run_step_by_step() {
    const Streams streamable(model_, {.capacity = 1});  // throws if the model can't be streamed
    const int time = options_.time_major ? 0 : 1;
    const int64_t steps = input_.leaf().shape(time);
    // Only a whole run validates the lengths, or gives the shape of an output with no steps.
    if (steps == 0 || options_.lengths.defined()) run();
    RnnOptions options = options_;
    Concatenator outputs(time);
    for (int64_t t = 0; t < steps; ++t) {
      if (options.lengths.defined()) options.lengths = clip(options_.lengths - t, 0, 1);
      result_ = session_.run(slice(input_, time, t, t + 1), options);
      outputs.add(result_.outputs);
      options.initial_state = result_.state;
    }
    if (steps > 0) result_.outputs = outputs.join();
  }

 private:
  void take_inputs(Arrays& arrays, const TrainableInitialState& start) {
    const Tensor input = take_input(arrays, model_, !options_.time_major);
    const int64_t batch = input.shape(options_.time_major ? 1 : 0);
    input_ = input.to(model_.device());
    options_.lengths = take(arrays, "lengths");
    options_.initial_state = take_state(arrays, model_, start(batch));
    arrays.erase("output");  // so that one run's file, with an input added, can start the next
    arrays.erase("target");  // and the data of `tune` can be run
    refuse_unused(arrays, fmt::format("input, lengths, {}", fmt::join(model_.state_names(), ", ")));
  }

  Model model_;
  Session session_;
  Nest<Tensor> input_;
  RnnOptions options_;
  RnnResult result_;
};

}  // namespace

std::unique_ptr<Job> make_job(const JobArguments& arguments) {
  if (is_onnx(arguments.model_path)) return make_graph_job(arguments);
  auto job = std::make_unique<WeightsJob>(arguments);
  // Errors that only a run finds, such as bad lengths, should name the input file too.
  about(arguments.input_path, [&] { job->run(); });
  return job;
}

Arrays read_weights_inputs(const JobArguments& arguments) {
  ArrayFile file = read_arrays(arguments.input_path, {.limits = arguments.load.limits});
  if (file.format == FileFormat::npy) return {{"input", file.arrays.begin()->second}};
  return std::move(file.arrays);
}

Arrays stream_weights(const JobArguments& arguments) {
  WeightsJob job(arguments);
  about(arguments.input_path, [&] { job.run_step_by_step(); });
  return job.results();
}

}  // namespace nestrnn::cli
