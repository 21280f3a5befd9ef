#include "stream_frames.h"

#include <algorithm>

#include "concatenator.h"
#include "data.h"
#include "graph_job.h"
#include "nestrnn/core/layout.h"
#include "progress.h"
#include "text.h"

namespace nestrnn::cli {
namespace {

int64_t count_frames(const Arrays& frames) {
  if (frames.empty()) refuse("expected an input that is not state, to take frames from");
  const auto& [first_name, first] = *frames.begin();
  for (const auto& [name, array] : frames) {
    if (array.rank() == 0 || array.shape(0) == 0)
      refuse(fmt::format("{}: expected a leading axis of frames, got {}", name, brief(array)));
    if (array.shape(0) != first.shape(0))
      refuse(fmt::format("{} has {} frames, and {} has {}", name, array.shape(0), first_name,
                         first.shape(0)));
  }
  return first.shape(0);
}

// Whether it is state that the file's graph has no port for. Those have one name for both ends.
bool is_carried(const StatePair& pair, const LoadOptions& options) {
  return pair.output.starts_with("state/") && pair.input == pair.output &&
         std::ranges::count(options.state, pair) == 0;
}

// An output as [frames, ...], from `calls`: what each frame gave, and then each call of the flush.
Tensor realign(const Tensor& calls, int64_t frames, const OutputTiming* timing) {
  const int64_t count = calls.shape(0);
  if (timing == nullptr && count > frames)
    return concat({slice(calls, 0, 0, frames - 1), slice(calls, 0, count - 1, count)}, 0);
  if (timing == nullptr || (timing->delay == 0 && timing->extra == 0))
    return slice(calls, 0, 0, frames);
  const auto [axis, delay, extra] = *timing;
  Shape shape = calls.shape().without_axis(0);
  const int64_t each = std::exchange(shape[axis], count * shape[axis]);
  // The calls go just before the time axis, to merge with it.
  Axes order;
  Axes back;
  for (int i = 0; i < calls.rank(); ++i) {
    order.push_back(i < axis ? i + 1 : i);
    back.push_back(i <= axis ? i - 1 : i);
  }
  order[axis] = 0;
  back[0] = axis;
  const Tensor joined = reshape(transpose(calls, order), shape);
  // A sequence may be too short for a window to give anything.
  const int64_t begin = std::min(delay, joined.shape(axis));
  const Tensor whole =
      slice(joined, axis, begin, begin + std::max<int64_t>(frames * each + extra, 0));
  if (extra != 0) return expand_dims(whole, 0);
  shape[axis] = each;
  return transpose(reshape(whole, shape.with_axis(axis, frames)), back);
}

}  // namespace

void warn_of_lost_state(const Graph& graph) {
  if (const std::vector<std::string> uncarried = graph.uncarried(); !uncarried.empty()) {
    fmt::print(stderr, "nestrnn: warning: {}\n", fmt::join(uncarried, ". "));
  } else if (graph.state().empty()) {
    warn_of_no_state();
  }
}

Arrays stream_frames(const Graph& graph, Arrays frames, const JobArguments& arguments,
                     bool keeps_state) {
  Arrays inputs;
  for (const StatePair& pair : graph.state()) inputs.insert(frames.extract(pair.input));

  std::map<std::string, Concatenator> outputs;
  const auto call = [&](const std::string& what) {
    Arrays results = about(fmt::format("{}: {}", arguments.input_path, what),
                           [&] { return graph.run(inputs, graph_run_options(arguments)); });
    for (const StatePair& pair : graph.state()) {
      inputs[pair.input] = results[pair.output];
    }
    // A graph that gives nothing but state gives that as its output.
    const bool drops_state = !keeps_state && results.size() > graph.state().size();
    for (const StatePair& pair : graph.state()) {
      if (drops_state || is_carried(pair, arguments.load)) results.erase(pair.output);
    }
    for (const auto& result : results)
      about(result.first, [&] { outputs[result.first].add(expand_dims(result.second, 0)); });
  };
  const int64_t count = about(arguments.input_path, [&] { return count_frames(frames); });
  Progress progress(count);
  for (int64_t t = 0; t < count; ++t) {
    for (const auto& [name, all] : frames) inputs[name] = squeeze(slice(all, 0, t, t + 1), 0);
    const std::string frame = fmt::format("frame {}", t);
    call(frame);
    progress.advance(frame);
  }

  const Timing& timing = graph.timing();
  if (timing.delay > 0) {
    const auto& [name, axis] = *timing.inputs.begin();
    const int64_t steps = inputs.at(name).shape(axis);
    if (steps == 0) refuse(fmt::format("{}: expected frames of a step or more", name));
    inputs["state/end"] = inputs.at("state/position");
    for (int64_t flushed = 0; flushed < timing.delay; flushed += steps) call("the flush");
  }
  Arrays aligned;
  for (auto& output : outputs) {
    const auto found = timing.outputs.find(output.first);
    const OutputTiming* own = found != timing.outputs.end() ? &found->second : nullptr;
    aligned[output.first] =
        about(output.first, [&] { return realign(output.second.join(), count, own); });
  }
  return aligned;
}

}  // namespace nestrnn::cli
