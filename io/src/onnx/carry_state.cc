#include "io/src/onnx/carry_state.h"

#include <algorithm>

#include "core/internal/budgets.h"
#include "io/src/names.h"
#include "io/src/onnx/schedule.h"
#include "io/src/onnx/time/time_axes.h"

namespace nestrnn::internal::onnx {
namespace {

// The time analysis computes only with sizes and constants, so no real model takes this long.
constexpr std::chrono::seconds kAnalysisTimeLimit(60);

[[noreturn]] void refuse(const std::string& reason) {
  fail(ErrorCode::unsupported, "can't carry its state: {}", reason);
}

const TimeCandidate& choose(const std::vector<TimeCandidate>& candidates, const ModelProto& model,
                            bool has_pairs, bool is_given) {
  if (is_given) return candidates[0];
  const std::vector<const TimeCandidate*> best =
      best_candidates(candidates, scans_with_hidden_state(model.graph), has_pairs);
  if (best.empty()) {
    const auto has_failed = [](const TimeCandidate& candidate) {
      return candidate.analysis.has_failed && candidate.is_open;
    };
    const auto failed = std::ranges::find_if(candidates, has_failed);
    if (failed != candidates.end()) refuse(failed->analysis.refusal);
    refuse(
        "no recurrence or window runs along an axis of its inputs; if it has a time axis, name "
        "that with time_axes (--time-axis IN=AXIS)");
  }
  // Axes of size 1 can't be told apart, and need not be.
  const auto is_alike = [&](const TimeCandidate* other) {
    return other->query.is_frozen && other->query.steps == 1 &&
           other->analysis.scans == best[0]->analysis.scans &&
           other->analysis.edit_log == best[0]->analysis.edit_log;
  };
  const auto is_refused = [](const TimeCandidate* candidate) {
    return !candidate->analysis.refusal.empty();
  };
  if (best.size() == 1 || std::ranges::all_of(best, is_alike) ||
      std::ranges::all_of(best, is_refused))
    return *best[0];
  std::vector<std::string> choices;
  choices.reserve(best.size());
  for (const TimeCandidate* candidate : best) choices.push_back(candidate->text());
  refuse(fmt::format("its time axis could be {}; name it with time_axes (--time-axis IN=AXIS)",
                     list_names(choices)));
}

TimeAnalysis checked(TimeAnalysis analysis) {
  if (!analysis.refusal.empty()) refuse(analysis.refusal);
  if (analysis.is_too_short)
    refuse(fmt::format(
        "its strides need chunks of a multiple of {} steps, at which it was not exported",
        analysis.timing.chunk_multiple));
  return analysis;
}

void set_size(ValueProto& port, int axis, int64_t size) {
  if (!port.spec.has_rank() || axis >= port.spec.shape().rank()) return;
  Shape shape = port.spec.shape();
  shape[axis] = size;
  port.spec = TensorSpec(shape, port.spec.dtype());
}

// Adds an input and an output for each new state. A dimension is dynamic if it changes with the
// dynamic dimensions of the inputs.
void add_state_ports(TimeQuery query, const TimeAnalysis& analysis, GraphProto& graph,
                     Carried& carried) {
  const bool is_one_stream = query.open_size == 1;
  query.open_size *= 2;
  const TimeAnalysis wider = analyze_time(query);
  if (!wider.has_failed && wider.edit_log != analysis.edit_log)
    refuse(wider.refusal.empty() ? "its delays depend on the size of another open axis"
                                 : wider.refusal);
  for (size_t i = 0; const NewState& state : analysis.states) {
    const Shape& shape = state.spec.shape();
    ValueProto port{{state.input, state.spec}, std::vector<std::string>(shape.rank()), true};
    for (int axis = 0; axis < shape.rank() && !wider.has_failed; ++axis) {
      if (wider.states[i].spec.shape()[axis] != shape[axis]) set_size(port, axis, kUnknown);
    }
    if (std::ranges::count(graph.inputs, port.name, &ValueProto::name) > 0)
      refuse(fmt::format("it has an input named {} already", port.name));
    graph.inputs.push_back(port);
    port.name = state.output;
    graph.outputs.push_back(port);
    if (is_one_stream) carried.shapes[state.input] = shape;
    Tensor first = state.first;
    for (int axis = 0; axis < shape.rank() && first.defined() && !is_one_stream; ++axis) {
      if (port.spec.shape()[axis] == kUnknown) first = narrow(first, axis, 0, 1);
    }
    if (first.defined()) carried.initial_state[state.input] = first;
    ++i;
  }
  carried.count = analysis.states.size();
}

void check_chunks_at_run_time(GraphProto& graph, const std::string& input, int axis,
                              int64_t multiple) {
  const std::string name = input + "/in whole strides";
  for (NodeProto& node : graph.nodes) replace_reads(node, input, name);
  graph.nodes.push_back({"nestrnn.CheckChunk",
                         input,
                         {input},
                         {name},
                         {{"axis", int64_t{axis}}, {"multiple", multiple}}});
}

// The graph's own shape arithmetic now sees chunks, so check that the output sizes are still right.
void check_rewritten(const ModelProto& model, const TimeQuery& query, const TimeAnalysis& analysis,
                     const Limits& limits) {
  const Translation translation = translate(model, {.allows_winograd = false}, limits);
  for (const int64_t times : {2, 3}) {
    const int64_t steps = query.is_frozen ? query.steps : times * analysis.timing.chunk_multiple;
    graph::TimeTracer tracer;
    Values values(model.graph.inputs.size());
    for (size_t i = 0; i < query.model.graph.inputs.size(); ++i) {
      const TensorSpec& spec = model.graph.inputs[i].spec;
      Shape shape = spec.shape();
      std::ranges::replace(shape, kUnknown, query.open_size);
      if (query.axes.contains(i)) shape[query.axes.at(i)] = steps;
      values[i].tensor = tracer.placeholder(TensorSpec(shape, spec.dtype()));
    }
    Frame frame;
    try {
      evaluate_model(translation, frame, values);
    } catch (const Unrecordable& error) {
      refuse(error.what());
    } catch (const Error& error) {
      if (error.code() != ErrorCode::invalid_argument) throw;
      refuse(fmt::format("a chunk of {} steps fails at {}", steps, error.what()));
    }
    for (size_t i = 0; i < query.model.graph.outputs.size(); ++i) {
      const std::string& name = model.graph.outputs[i].name;
      if (!analysis.rates.contains(name)) continue;
      const int axis = analysis.timing.outputs.at(name).axis;
      if (axis >= values[i].tensor.rank() ||
          analysis.rates.at(name) * steps != values[i].tensor.shape(axis))
        refuse(fmt::format("the output {} has a size that holds only for a whole sequence",
                           printable(name)));
    }
  }
}

}  // namespace

std::vector<std::string> hidden_recurrences(const ModelProto& model,
                                            std::span<const StatePair> pairs,
                                            const Limits& limits) {
  std::vector<std::string> hidden = scans_with_hidden_state(model.graph);
  int64_t scans = 0;
  int64_t loops = 0;
  for_each_node(model.graph, [&](const NodeProto& node) {
    scans += node.is_recurrent() ? 1 : 0;
    loops += node.op == "Loop" || node.op == "Scan" || is_cumulative(node) || has_past_state(node)
                 ? 1
                 : 0;
  });
  if (hidden.empty() || (scans == 1 && loops == 0 && pairs.empty())) return hidden;
  try {
    const Deadline deadline(kAnalysisTimeLimit);
    const Translation translation = translate(model, {.allows_winograd = false}, limits);
    const std::vector<TimeCandidate> candidates = try_time_axes(model, translation, pairs, {});
    // If the graph can't be analysed at all, a needless warning is better than a missing one.
    if (std::ranges::all_of(candidates, [](const TimeCandidate& it) {
          return it.analysis.has_failed && it.analysis.scans.empty();
        }))
      return hidden;
    const std::vector<const TimeCandidate*> best =
        best_candidates(candidates, hidden, !pairs.empty());
    std::erase_if(hidden, [&](const std::string& label) {
      return std::ranges::none_of(best, [&](const TimeCandidate* it) {
        return std::ranges::count(it->analysis.scans, label) > 0;
      });
    });
  } catch (const Error& error) {
    if (error.code() == ErrorCode::out_of_memory) throw;  // any other is for the load to report
  }
  return hidden;
}

HiddenWindows hidden_windows(const ModelProto& model, std::span<const StatePair> pairs,
                             const Limits& limits) {
  const auto is_open_signal = [&](const ValueProto& input) {
    return std::ranges::count(pairs, input.name, &StatePair::input) == 0 && input.spec.has_rank() &&
           std::ranges::count(input.spec.shape(), kUnknown) > 0;
  };
  const auto may_look_back = [](const NodeProto& node) {
    return node.op.find("Conv") != std::string::npos || node.op.ends_with("Pool") ||
           node.op == "STFT" || node.op == "Pad" || node.op == "Slice";
  };
  if (pairs.empty() || std::ranges::none_of(model.graph.inputs, is_open_signal) ||
      std::ranges::none_of(model.graph.nodes, may_look_back))
    return {};
  try {
    const Deadline deadline(kAnalysisTimeLimit);
    const Translation translation = translate(model, {.allows_winograd = false}, limits);
    const std::vector<TimeCandidate> candidates = try_time_axes(model, translation, pairs, {});
    const std::vector<const TimeCandidate*> best =
        best_candidates(candidates, scans_with_hidden_state(model.graph), true);
    if (best.size() == 1 && best[0]->is_open && best[0]->analysis.refusal.empty())
      return {best[0]->analysis.stateful_nodes, best[0]->analysis.timing.delay == 0};
  } catch (const Error& error) {
    if (error.code() == ErrorCode::out_of_memory) throw;  // any other is for the load to report
  }
  return {};
}

Carried carry_state(ModelProto& model, std::span<const StatePair> pairs,
                    const LoadOptions& options) {
  const Deadline deadline(kAnalysisTimeLimit);
  const Translation translation = translate(model, {.allows_winograd = false}, options.limits);
  const std::vector<TimeCandidate> candidates =
      try_time_axes(model, translation, pairs, options.time_axes);
  const TimeCandidate& chosen =
      choose(candidates, model, !pairs.empty(), !options.time_axes.empty());
  TimeQuery query = chosen.query;
  TimeAnalysis analysis = checked(chosen.analysis);
  query.flushes = analysis.timing.delay > 0;
  if (query.flushes) analysis = checked(analyze_time(query));

  ModelProto rewritten = model;
  rewritten.has_time_operators = true;
  GraphProto& graph = rewritten.graph = analysis.graph;
  Carried carried{.timing = analysis.timing};
  add_state_ports(query, analysis, graph, carried);
  for (const auto& [input, axis] : query.axes) {
    const std::string name = graph.inputs[input].name;
    carried.timing.inputs[name] = axis;
    if (query.is_frozen) continue;
    set_size(graph.inputs[input], axis, kUnknown);
    if (analysis.timing.chunk_multiple > 1)
      check_chunks_at_run_time(graph, name, axis, analysis.timing.chunk_multiple);
  }
  for (ValueProto& output : std::span(graph.outputs).first(model.graph.outputs.size())) {
    if (!analysis.rates.contains(output.name)) continue;
    set_size(output, analysis.timing.outputs[output.name].axis,
             query.is_frozen ? (analysis.rates[output.name] * query.steps).num : kUnknown);
  }
  check_rewritten(rewritten, query, analysis, options.limits);
  if (query.is_frozen) carried.timing.chunk_multiple = query.steps;
  model = std::move(rewritten);
  return carried;
}

}  // namespace nestrnn::internal::onnx
