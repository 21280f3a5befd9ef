#include "io/src/onnx/carry_state.h"

#include <algorithm>
#include <array>

#include "core/internal/budgets.h"
#include "core/internal/check.h"
#include "io/src/onnx/schedule.h"
#include "io/src/onnx/trial.h"
#include "nestrnn/core/ops.h"

namespace nestrnn::internal::onnx {
namespace {

// Chunks of 2, 5 and 6 steps, so that no stride fits them all.
constexpr std::array<int64_t, 4> kCuts{0, 2, 7, 13};
constexpr int64_t kSteps = kCuts.back();
// Inputs of a recurrent node; c follows h.
constexpr size_t kLengths = 4;
constexpr size_t kInitialH = 5;

[[noreturn]] void refuse(const std::string& reason) {
  fail(ErrorCode::unsupported, "can't carry its state: {}", reason);
}

int time_axis_of(const NodeProto& node) {
  return node.attribute_or<int64_t>("layout", 0) != 0 ? 1 : 0;
}

class Carrier {
 public:
  Carrier(ModelProto& model, const Limits& limits)
      : model_(model),
        graph_(model.graph),
        limits_(limits),
        original_(translate(model, {}, limits)) {
    for (const NodeProto* node : schedule(graph_)) {
      if (!node->is_recurrent()) continue;
      recurrent_.push_back(static_cast<int>(node - graph_.nodes.data()));
      if (const auto direction =
              node->attribute_or<std::string>("direction", "forward").value_or("");
          direction != "forward")
        refuse(fmt::format("{} is {}, and so looks ahead", node->label(), direction));
    }
    for (const BoundNode& step : original_.graph.steps) {
      for (size_t i = kLengths; graph_.nodes[step.node].is_recurrent() &&
                                i < std::min(step.inputs.size(), kInitialH + 2);
           ++i) {
        if (step.inputs[i].influence == 0) continue;
        refuse(step.label + (i == kLengths ? " takes its lengths from an input"
                                           : " starts from an input; name that as state"));
      }
    }
    if (recurrent_.empty()) refuse("it has no LSTM, GRU or RNN node outside of subgraphs");
  }

  size_t carry() {
    const TimeAxes time = find_time_axes();
    const std::vector<Tensor> inputs = random_inputs(graph_.inputs, time, kSteps, 2);
    const Trial whole = run_trial(original_, inputs);
    const Trial narrow = run_trial(original_, random_inputs(graph_.inputs, time, kSteps, 1));
    for (const int node : recurrent_) bring_out_state(node, whole, narrow);
    const size_t count = graph_.inputs.size() - inputs.size();
    Influence frames = 0;
    for (size_t i = 0; i < time.size(); ++i) frames |= time[i] ? influence_of(i) : 0;
    compare(whole, run_chunks(inputs, time, count), frames);

    for (size_t i = 0; i < time.size(); ++i) {
      if (const std::optional<int> axis = time[i]) open_axis(graph_.inputs[i], *axis);
    }
    // The time axis of an output is no more fixed than the input's.
    for (size_t i = 0; i < whole.outputs.size(); ++i) {
      ValueProto& output = graph_.outputs[i];
      for (int axis = 0; output.spec.has_rank() && axis < output.spec.shape().rank(); ++axis) {
        if (axis < whole.outputs[i].rank() && whole.outputs[i].shape(axis) % kSteps == 0)
          open_axis(output, axis);
      }
    }
    return count;
  }

 private:
  static void open_axis(ValueProto& port, int axis) {
    Shape shape = port.spec.shape();
    shape[axis] = kUnknown;
    port.spec = TensorSpec(shape, port.spec.dtype());
  }

  // This axis, with those of the other inputs that have its name; or if it has none, its place and
  // size.
  TimeAxes axes_like(const ValueProto& chosen, int axis) const {
    const std::string& name = chosen.axis_names[axis];
    TimeAxes time;
    for (const ValueProto& input : graph_.inputs) {
      std::optional<int>& found = time.emplace_back();
      for (int i = 0; i < input.spec.shape().rank(); ++i) {
        const bool is_alike = name.empty()
                                  ? i == axis && input.spec.shape()[i] == chosen.spec.shape()[axis]
                                  : input.axis_names[i] == name;
        if (&input == &chosen ? i == axis : is_alike) found = i;
      }
    }
    return time;
  }

  // The first axes that move the number of steps that a recurrent node takes.
  TimeAxes find_time_axes() const {
    const NodeProto& node = graph_.nodes[recurrent_[0]];
    const auto steps_with = [&](const TimeAxes& time, int64_t size) {
      const Trial trial = run_trial(original_, random_inputs(graph_.inputs, time, size, 2));
      return trial.taken.at(recurrent_[0])[0].shape(time_axis_of(node));
    };
    std::string first_error;
    for (const ValueProto& input : graph_.inputs) {
      for (int axis = 0; axis < input.spec.shape().rank(); ++axis) {
        TimeAxes time = axes_like(input, axis);
        try {
          if (steps_with(time, kSteps) != steps_with(time, 2 * kSteps)) return time;
        } catch (const Error& error) {
          if (error.code() != ErrorCode::invalid_argument) throw;
          if (first_error.empty()) first_error = fmt::format(" ({})", error.what());
        }
      }
    }
    refuse(
        fmt::format("no axis of an input can change the steps of {}{}", node.label(), first_error));
  }

  // `narrow` had size 1 on each open axis, where `whole` had 2.
  void bring_out_state(int place, const Trial& whole, const Trial& narrow) {
    NodeProto& node = graph_.nodes[place];
    const std::vector<Tensor>& taken = whole.taken.at(place);
    const int batch_axis = 1 - time_axis_of(node);
    Shape shape{1, 1, taken[2].shape(2)};
    shape[batch_axis] = narrow.taken.at(place)[0].shape(batch_axis);
    if (shape[batch_axis] == 1 && taken[0].shape(batch_axis) > 1) shape[batch_axis] = kUnknown;

    const size_t parts = node.op == "LSTM" ? 2 : 1;
    node.inputs.resize(std::max(node.inputs.size(), kInitialH + parts));
    node.outputs.resize(1 + parts);
    for (size_t part = 0; part < parts; ++part) {
      const Tensor start = kInitialH + part < taken.size() ? taken[kInitialH + part] : Tensor();
      if (start.defined() && reduce_any(not_equal(start, 0)).item<bool>())
        refuse(node.label() + " does not start from zeros");
      ValueProto port{
          {fmt::format("state/{}/{}", std::ranges::find(recurrent_, place) - recurrent_.begin(),
                       part == 0 ? 'h' : 'c'),
           TensorSpec(shape, taken[0].dtype())},
          std::vector<std::string>(3),
          true};
      node.inputs[kInitialH + part] = port.name;
      graph_.inputs.push_back(port);
      std::string& output = node.outputs[1 + part];
      if (output.empty()) output = port.name + "/next";
      port.name = output;
      graph_.outputs.push_back(port);
    }
  }

  std::vector<Trial> run_chunks(const std::vector<Tensor>& whole, const TimeAxes& time,
                                size_t state) const {
    const Translation translation = translate(model_, {}, limits_);
    std::vector<Trial> chunks;
    std::vector<Tensor> inputs(whole.size() + state);
    for (size_t cut = 1; cut < kCuts.size(); ++cut) {
      for (size_t i = 0; i < whole.size(); ++i) {
        const std::optional<int> axis = time[i];
        inputs[i] = axis ? slice(whole[i], *axis, kCuts[cut - 1], kCuts[cut]) : whole[i];
      }
      try {
        chunks.push_back(run_trial(translation, inputs));
      } catch (const Error& error) {
        if (error.code() != ErrorCode::invalid_argument) throw;
        refuse(fmt::format("a short chunk fails at {}", error.what()));
      }
      std::ranges::copy(std::span(chunks.back().outputs).last(state), &inputs[whole.size()]);
    }
    return chunks;
  }

  // Only what the values of the frames reach is judged, since sizes differ by right.
  void compare(const Trial& whole, const std::vector<Trial>& chunks, Influence frames) const {
    for (const BoundNode& step : original_.graph.steps) {
      const NodeProto& node = graph_.nodes[step.node];
      if (!chunks[0].given.contains(step.node)) continue;  // it only made the zeros to start from
      for (size_t i = 0; i < step.outputs.size(); ++i) {
        const Tensor& value = whole.given.at(step.node)[i];
        std::vector<Tensor> pieces(chunks.size());
        std::ranges::transform(chunks, pieces.begin(),
                               [&](const Trial& chunk) { return chunk.given.at(step.node)[i]; });
        if (!value.defined() || !pieces[0].defined()) continue;
        const bool is_output =
            std::ranges::count(graph_.outputs, node.outputs[i], &ValueProto::name) > 0;
        if (!is_output && (step.influence & frames) == 0) continue;
        if (!makes_up(pieces, value, is_output) ||
            !works_step_by_step(step, whole, chunks[0], frames, value.shape() != pieces[0].shape()))
          refuse(step.label +
                 " mixes steps or looks ahead: chunks do not give what the whole gives");
      }
    }
  }

  // What random values can miss, as when the largest happens to be in the last chunk: a step may
  // lose the time axis only by picking from it, and nothing that has lost it may join the steps
  // again.
  bool works_step_by_step(const BoundNode& step, const Trial& whole, const Trial& chunk,
                          Influence frames, bool gives_steps) const {
    const NodeProto& node = graph_.nodes[step.node];
    if (node.is_recurrent()) return true;
    const std::vector<Tensor>& inputs = whole.taken.at(step.node);
    const std::vector<Tensor>& shorter = chunk.taken.at(step.node);
    for (size_t i = 0; i < inputs.size(); ++i) {
      if ((step.inputs[i].influence & frames) == 0 || !inputs[i].defined()) continue;
      const bool takes_steps = inputs[i].shape() != shorter[i].shape();
      const bool picks = takes_steps && i == 0 && (node.op == "Gather" || node.op == "Slice");
      if (takes_steps != gives_steps && !picks) return false;
    }
    return node.op != "Slice" || !gives_steps || keeps_any_length(step, inputs, shorter[0].shape());
  }

  ModelProto& model_;
  GraphProto& graph_;
  const Limits& limits_;
  Translation original_;
  std::vector<int> recurrent_;
};

}  // namespace

std::vector<std::string> hidden_recurrences(const ModelProto& model, std::span<const StatePair>,
                                            const Limits&) {
  std::vector<std::string> labels;
  for (const NodeProto& node : model.graph.nodes) {
    if (node.is_recurrent() && node.attribute_or<std::string>("direction", "forward") == "forward" &&
        (node.inputs.size() <= kInitialH || node.inputs[kInitialH].empty()))
      labels.push_back(node.label());
  }
  return labels;
}

Carried carry_state(ModelProto& model, std::span<const StatePair>, const LoadOptions& options) {
  const Limits& limits = options.limits;
  const MemoryBudget budget(limits.max_bytes);
  return {Carrier(model, limits).carry()};
}

}  // namespace nestrnn::internal::onnx
