#include "live_streams.h"

#include <algorithm>
#include <numeric>
#include <random>

#include "data.h"
#include "graph_job.h"
#include "nestrnn/core/layout.h"
#include "nestrnn/nest/algorithms.h"
#include "text.h"

namespace nestrnn::cli {
namespace {

// Enough streams that a batch's state is not in the cache, as in a real server.
constexpr int64_t kOpenStreams = 1024;
constexpr int64_t kMaxStateBytes = int64_t{256} << 20;

int64_t count_to_open(const Model& model, int64_t batch) {
  int64_t bytes = 0;
  for (const TensorSpec& leaf : model.cell().spec().state.leaves())
    bytes += leaf.shape().without_axis(0).elements() * size_of(leaf.dtype());
  return std::max(batch, std::min(kOpenStreams, kMaxStateBytes / std::max<int64_t>(bytes, 1)));
}

}  // namespace

struct LiveStreams::OneStream {
  Model model;
  Nest<Tensor> input;  // [steps, 1, ...]
  Nest<Tensor> state;  // [1, ...], where an undefined leaf means the model's initial value
};

LiveStreams::OneStream LiveStreams::read_for_graph(const JobArguments& arguments) {
  const Graph graph = load_graph(arguments);
  Arrays arrays = read_graph_inputs(graph, arguments);
  for (const GraphPort& port : graph.optional_inputs()) {
    if (arrays.contains(port.name))
      refuse(fmt::format("{}: streams take its default, unless --bind fixes it", port.name));
  }
  const Model model = Model::load(arguments.model_path, arguments.load);
  // Streams itself warns about uncarried state.
  if (model.state_names().empty() && model.uncarried().empty()) warn_of_no_state();

  std::vector<std::pair<std::string, Nest<Tensor>>> inputs;
  for (const std::string& name : model.input_names())
    inputs.emplace_back(name, expand_dims(expand_dims(take(arrays, name), 0), 0));
  auto next_name = model.state_names().begin();
  const auto take_row = [&](const TensorSpec& rows) {
    const std::string& name = *next_name++;
    const Tensor leaf = take(arrays, name);
    if (!leaf.defined()) return Tensor();
    const TensorSpec row(rows.shape().without_axis(0), rows.dtype());
    if (!row.accepts(leaf)) {
      refuse(fmt::format("{}: {}: expected {}, the state of one stream, got {}",
                         arguments.input_path, name, to_string(row), brief(leaf)));
    }
    return expand_dims(leaf, 0);
  };
  return {model, dict_of(inputs), map_structure(take_row, model.cell().spec().state)};
}

LiveStreams::OneStream LiveStreams::read_for_weights(const JobArguments& arguments) {
  const Model model = Model::load(arguments.model_path, arguments.load);
  Arrays arrays = read_weights_inputs(arguments);
  const TrainableInitialState start =
      read_initial_state(arguments.initial_state_path, model, arguments.load);
  return about(arguments.input_path, [&] {
    const Tensor given = take_input(arrays, model, arguments.batch_major);
    const Tensor input = arguments.batch_major ? to_time_major(given) : given;
    if (input.shape(0) == 0 || input.shape(1) != 1) {
      refuse(fmt::format("input: --streams expects a batch of 1 and at least one step, got {}",
                         brief(given)));
    }
    const Nest<Tensor> state = take_state(arrays, model, start(1));
    for (const char* unused : {"output", "target"}) arrays.erase(unused);  // as in `run`
    refuse_unused(arrays, fmt::format("input, {}", fmt::join(model.state_names(), ", ")));
    return OneStream{model, input.to(model.device()), state};
  });
}

LiveStreams::LiveStreams(const JobArguments& arguments, int64_t batch)
    : LiveStreams(arguments, batch,
                  is_onnx(arguments.model_path) ? read_for_graph(arguments)
                                                : read_for_weights(arguments)) {}

LiveStreams::LiveStreams(const JobArguments& arguments, int64_t batch, const OneStream& one)
    : batch_(batch),
      open_(count_to_open(one.model, batch)),
      streams_(one.model,
               {.capacity = open_,
                .initial_state = one.state,
                .session = {.threads = arguments.threads, .time_limit = arguments.time_limit}}),
      order_(open_) {
  // Streams that have never stepped share one row of state. A fork gets its own row, and costs far
  // less than a step, so one stream steps and the rest are forks of it.
  std::iota(order_.begin(), order_.end(), 0);
  streams_.open(0);
  about(arguments.input_path, [&] { streams_.step(std::span(order_).first(1), one.input); });
  for (const StreamId id : std::span(order_).subspan(1)) streams_.fork(0, id);

  // NOLINTNEXTLINE(bugprone-random-generator-seed): each run should time the same work
  std::ranges::shuffle(order_, std::mt19937(1));
  order_.resize(open_ + batch);
  std::copy_n(order_.begin(), batch, order_.begin() + open_);

  const auto for_each_stream = [&](const Tensor& leaf) {
    Shape shape = leaf.shape();
    shape[1] = batch;
    return broadcast_to(leaf, shape).contiguous();
  };
  inputs_ = map_structure(for_each_stream, one.input);
}

void LiveStreams::step() {
  streams_.step_into(outputs_, std::span(order_).subspan(next_, batch_), inputs_);
  next_ = (next_ + batch_) % open_;
}

}  // namespace nestrnn::cli
