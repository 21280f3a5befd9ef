#include "io/src/onnx/time/walk.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <ranges>

#include "core/internal/budgets.h"
#include "core/internal/flush_denormals.h"
#include "io/src/onnx/schedule.h"
#include "nestrnn/core/ops.h"

namespace nestrnn::internal::onnx {
namespace {

constexpr int64_t kLongSteps = 1 << 20;
using Kind = TimeFact::Kind;

// The slots whose values, and not just their shapes, reach an output.
std::set<int> slots_reaching_outputs(const BoundGraph& graph) {
  std::set<int> slots;
  for (const Source& output : graph.outputs) slots.insert(output.slot);
  slots.erase(kNoSlot);
  for (const BoundNode& step : graph.steps | std::views::reverse) {
    if (step.op != "Shape" && step.op != "Size" &&
        std::ranges::any_of(step.outputs, [&](int slot) { return slots.contains(slot); }))
      slots.insert(step.reads.begin(), step.reads.end());
  }
  return slots;
}

Rewriter rewriter_for(const TimeQuery& query) {
  const auto [input, axis] = *query.axes.begin();
  return {query.model.graph, query.model.graph.inputs[input].name, axis, query.flushes};
}

}  // namespace

bool have_same_bits(const Tensor& a, const Tensor& b) {
  if (spec_of(a) != spec_of(b)) return false;
  const Tensor x = a.contiguous();
  const Tensor y = b.contiguous();
  return x.is(y) || std::memcmp(raw(x), raw(y), byte_size(x)) == 0;
}

Walk::Walk(const TimeQuery& query)
    : rewriter(rewriter_for(query)),
      query_(query),
      reaching_outputs_(slots_reaching_outputs(query.translation.graph)) {
  short_trace.steps = query.steps;
  long_trace.steps = (kLongSteps / short_trace.steps + 2) * short_trace.steps;
  for (Trace* trace : {&short_trace, &long_trace}) {
    trace->frame.slots.resize(query.translation.slots);
    trace->frame.iterations_left = query.translation.max_iterations;
    trace->frame.is_recording = true;
    for (size_t i = 0; i < query.model.graph.inputs.size(); ++i) {
      const ValueProto& port = query.model.graph.inputs[i];
      const int slot = query.translation.graph.inputs[i];
      if (slot == kNoSlot) continue;
      Shape shape = port.spec.shape();
      std::ranges::replace(shape, kUnknown, query.open_size);
      TimeFact fact;
      if (const auto found = query.axes.find(i); found != query.axes.end()) {
        fact = {Kind::sequence, found->second};
        shape[fact.axis] = trace->steps;
      }
      trace->frame.slots[slot].tensor =
          trace->tracer.placeholder(TensorSpec(shape, port.spec.dtype()), fact);
      names_[slot] = port.name;
    }
  }
}

const Value& Walk::input(size_t i, const Trace& trace) const {
  static const Value none;
  if (i >= step_->inputs.size()) return none;
  const Source& source = step_->inputs[i];
  return source.slot == kNoSlot ? source.constant : trace.reads.at(source.slot);
}

bool Walk::varies_at(int slot) const {
  if (slot == kNoSlot || !has_long_trace()) return false;
  const Tensor& a = short_trace.reads.at(slot).tensor;
  const Tensor& b = long_trace.reads.at(slot).tensor;
  return a.defined() && b.defined() && !is_recorded(a) && !is_recorded(b) && !have_same_bits(a, b);
}

bool Walk::varies(size_t i) const {
  return i < step_->inputs.size() && varies_at(step_->inputs[i].slot);
}

bool Walk::reads_sequence() const {
  return std::ranges::any_of(short_trace.reads, [&](const auto& read) {
    return short_trace.tracer.fact(read.second.tensor).is_sequence();
  });
}

bool Walk::runs_along(size_t i, int axis) const {
  const TimeFact time = fact(i);
  return time.is_sequence() && axis >= 0 && axis < input(i).rank() &&
         (time.axis == axis || (time.axis == TimeFact::kAnyUnitAxis && input(i).shape(axis) == 1));
}

bool Walk::is_carried(size_t i) const {
  if (varies(i)) throw NotStreamable("starts from a value that depends on the length");
  if (!is_recorded(input(i))) return false;
  if (fact(i).kind == Kind::summary)
    throw NotStreamable("starts from a value that needs later steps");
  if (fact(i).is_sequence() || (step_->inputs[i].influence & query_.state) == 0)
    throw NotStreamable("starts from an input; name that as state");
  return true;
}

Sequence Walk::sequence_of(const Tensor& tensor, int slot, std::optional<int> axis) const {
  Sequence x{names_.at(slot), short_trace.tracer.fact(tensor), {}, spec_of(tensor)};
  if (const auto found = lags_.find(slot); found != lags_.end()) x.lag = found->second;
  x.fact.axis = axis.value_or(x.fact.axis);
  if (x.fact.axis == TimeFact::kAnyUnitAxis)
    throw NotStreamable("needs a delay on an axis of one step that a reshape has hidden");
  if (!(x.fact.rate * short_trace.steps).is_whole())
    throw NotStreamable("comes after strides that don't divide the length");
  x.extra = tensor.shape(x.fact.axis) / x.fact.outer - x.elements(short_trace.steps);
  return x;
}

Sequence Walk::sequence_at(int slot, std::optional<int> axis) const {
  return sequence_of(short_trace.reads.at(slot).tensor, slot, axis);
}

Sequence Walk::sequence(size_t i, std::optional<int> axis) const {
  return sequence_at(step_->inputs[i].slot, axis);
}

graph::TimeEffects Walk::evaluate(Trace& trace) const {
  for (const auto& [slot, value] : trace.reads) trace.frame.slots[slot] = value;
  const graph::NodeScope scope(step_->label);
  evaluate_node(*step_, trace.frame);
  return trace.tracer.follow();
}

void Walk::evaluate_both() {
  evaluate(short_trace);
  if (has_long_trace()) evaluate(long_trace);
}

bool Walk::wants(size_t output) const {
  return output < step_->outputs.size() && step_->outputs[output] != kNoSlot;
}

void Walk::set_output(size_t i, const TimeFact& fact, const Lag& lag, bool infers_long_size) {
  if (!wants(i)) return;
  const int slot = step_->outputs[i];
  lags_[slot] = lag;
  Tensor& tensor = short_trace.frame.slots[slot].tensor;
  tensor = short_trace.tracer.placeholder(spec_of(tensor), fact);
  if (!has_long_trace()) return;
  Tensor& other = long_trace.frame.slots[slot].tensor;
  Shape shape = (infers_long_size ? tensor : other).shape();
  if (infers_long_size && fact.is_sequence())
    shape[fact.axis] += fact.outer * fact.rate.of(long_trace.steps - short_trace.steps);
  other = long_trace.tracer.placeholder(TensorSpec(shape, tensor.dtype()), fact);
}

// The aligned chunks start where the earliest of them starts, and end where the earliest ends.
Lag Walk::align(const std::vector<int>& slots) {
  std::map<int, Lag> own;
  for (const int slot : slots) {
    const TimeFact fact = short_trace.tracer.fact(short_trace.reads.at(slot).tensor);
    if (fact.is_sequence() && !fact.is_uniform) own[slot] = lags_[slot];
  }
  if (own.empty()) return {};
  Ratio delay = own.begin()->second.delay;
  Ratio latency = delay - own.begin()->second.overlap;
  for (const auto& [slot, lag] : own) {
    delay = std::max(delay, lag.delay);
    latency = std::max(latency, lag.delay - lag.overlap);
  }
  const Lag common{delay, delay - latency};
  for (const auto& [slot, lag] : own) {
    if (lag == common) continue;
    const std::string delayed = rewriter.with_lag(sequence_at(slot), common).name;
    replace_reads(node(), names_[slot], delayed);
  }
  return common;
}

void Walk::need_multiple_of(int64_t steps) {
  int64_t& multiple = analysis.timing.chunk_multiple;
  multiple = Ratio(std::lcm(multiple, steps)).num;
  analysis.is_too_short = analysis.is_too_short || short_trace.steps % multiple != 0;
}

void Walk::need_flush_for(const Sequence& x) {
  analysis.timing.delay =
      std::max(analysis.timing.delay, (Ratio(x.pending()) / x.fact.rate).ceil());
}

void Walk::need_final_state_of(const Sequence& x) {
  if (x.pending() < 0) throw NotStreamable("ends before the last step, which no chunk knows");
  need_flush_for(x);
}

void Walk::refuse(const std::string& reason) {
  if (!analysis.refusal.empty()) return;
  // Otherwise the message would blame the gathers that Resize is made of.
  const bool resizes = step_->op == "Resize" || step_->op == "Upsample";
  analysis.refusal =
      step_->label + " " + (resizes ? "does not repeat each step a whole number of times" : reason);
}

// Each size must grow with the length as its fact says.
void Walk::check_outputs() {
  for (size_t i = 0; i < step_->outputs.size(); ++i) {
    if (!wants(i) || !output(i, short_trace).tensor.defined()) continue;
    const Tensor& tensor = output(i, short_trace).tensor;
    const TimeFact fact = short_trace.tracer.fact(tensor);
    Shape expected = tensor.shape();
    if (fact.is_sequence()) need_multiple_of(fact.rate.den);
    if (!has_long_trace()) continue;
    if (fact.is_sequence() &&
        (fact.axis == TimeFact::kAnyUnitAxis || expected[fact.axis] < 2 * fact.outer)) {
      analysis.is_too_short = true;
    } else if (fact.is_sequence()) {
      expected[fact.axis] += fact.outer * fact.rate.of(long_trace.steps - short_trace.steps);
    }
    if (!output(i, long_trace).tensor.defined() || output(i, long_trace).tensor.shape() != expected)
      throw NotStreamable(
          "depends on the position or the length, in a way that chunks can't follow");
  }
}

// Handles a Slice or Gather of steps whose result is used only for its shape. Keras runs its cell
// on the first step just to learn the shape of a result.
bool Walk::skip_shape_only_cut() {
  const bool cuts = step_->op == "Slice" || step_->op == "Gather";
  if (!cuts || !fact(0).is_sequence() || reaching_outputs_.contains(step_->outputs[0]))
    return false;
  if (evaluate(short_trace).cuts.empty()) return false;
  if (has_long_trace()) {
    evaluate(long_trace);
    if (output(0, short_trace).tensor.shape() != output(0, long_trace).tensor.shape()) return false;
  } else if (output(0, short_trace).tensor.size() !=
             input(0).size() / input(0).shape(fact(0).axis)) {
    return false;
  }
  set_output(0, {});
  return true;
}

void Walk::visit() {
  for (Trace* trace : {&short_trace, &long_trace}) {
    trace->reads.clear();
    for (const int slot : step_->reads) trace->reads[slot] = trace->frame.slots[slot];
  }
  for (size_t i = 0; i < step_->outputs.size(); ++i) {
    if (wants(i)) names_[step_->outputs[i]] = original().outputs[i];
  }
  try {
    if (skip_shape_only_cut()) return;
    const std::array rules{rewrite_list,      rewrite_range_or_repeat,
                           rewrite_window,    rewrite_stft,
                           rewrite_pad,       rewrite_concat,
                           rewrite_recurrent, rewrite_cumulative,
                           rewrite_stateful,  rewrite_loop};
    if (std::ranges::none_of(rules, [&](auto rule) { return rule(*this); }))
      rewrite_pointwise(*this);
    check_outputs();
  } catch (const NotStreamable& error) {
    // Carry on, to learn what else runs along this axis.
    refuse(error.what());
    evaluate(short_trace);
    for (size_t i = 0; i < step_->outputs.size(); ++i) {
      if (!wants(i) || !output(i, short_trace).tensor.defined()) continue;
      const Tensor& tensor = output(i, short_trace).tensor;
      const auto is_like = [&](const auto& read) {
        const TimeFact fact = short_trace.tracer.fact(read.second.tensor);
        return fact.is_sequence() && fact.axis >= 0 && read.second.tensor.rank() == tensor.rank() &&
               read.second.tensor.shape(fact.axis) == tensor.shape(fact.axis);
      };
      const auto like = std::ranges::find_if(short_trace.reads, is_like);
      set_output(i,
                 like != short_trace.reads.end() ? short_trace.tracer.fact(like->second.tensor)
                                                 : TimeFact{Kind::summary},
                 {}, true);
    }
  }
}

void Walk::finish_output(size_t index) {
  const int slot = query_.translation.graph.outputs[index].slot;
  if (slot == kNoSlot) return;
  const std::string& name = query_.model.graph.outputs[index].name;
  short_trace.reads = {{slot, short_trace.frame.slots[slot]}};
  long_trace.reads = {{slot, long_trace.frame.slots[slot]}};
  if (varies_at(slot)) throw NotStreamable("depends on the length");
  const Tensor& tensor = short_trace.reads[slot].tensor;
  const TimeFact fact = short_trace.tracer.fact(tensor);
  if (!fact.is_sequence() || analysis.timing.outputs.contains(name) ||
      (fact.axis == TimeFact::kAnyUnitAxis && lags_[slot] == Lag()))
    return;
  if (fact.outer > 1) throw NotStreamable("has time merged with an outer axis");

  Sequence y = sequence_at(slot);
  if (y.lag != Lag() || rewriter.flushes()) {
    const std::string whole = y.name = rewriter.fresh_name();
    for (NodeProto& node : rewriter.graph().nodes) {
      if (node.name.empty() && !node.outputs.empty() && node.outputs[0] == name) node.name = name;
      std::ranges::replace(node.outputs, name, whole);
      replace_reads(node, name, whole);
    }
    y = rewriter.masked(rewriter.cropped(y, 0, y.overlap()), zeros({}, tensor.dtype()), true);
    rewriter.define(name, y.name);
  }
  analysis.timing.outputs[name] = {fact.axis, y.delay(), y.extra};
  analysis.rates[name] = fact.rate;
  need_flush_for(y);
}

TimeAnalysis Walk::run() {
  const FlushDenormals flush;
  const auto fail_with = [&](const std::string& text) {
    if (analysis.refusal.empty()) analysis.refusal = text;
    analysis.has_failed = true;
  };
  try {
    for (const BoundNode& step : query_.translation.graph.steps) {
      step_ = &step;
      const size_t known = rewriter.states().size();
      visit();
      if (rewriter.states().size() > known && std::ranges::count(analysis.scans, step.label) == 0)
        analysis.stateful_nodes.push_back(step.label);
    }
  } catch (const Unrecordable& error) {
    fail_with(fmt::format("{} can't be followed: {}", step_->label, error.what()));
  } catch (const Error& error) {
    if (error.code() == ErrorCode::out_of_memory) throw;
    Deadline::check();  // running out of time says nothing about this axis
    fail_with(fmt::format("{} does not take any number of steps: {}", step_->label, error.what()));
  }
  for (size_t i = 0; i < query_.model.graph.outputs.size() && analysis.refusal.empty(); ++i) {
    try {
      finish_output(i);
    } catch (const NotStreamable& error) {
      analysis.refusal = fmt::format("the output {} {}",
                                     printable(query_.model.graph.outputs[i].name), error.what());
    }
  }
  if (rewriter.flushes()) rewriter.clock();
  analysis.states = rewriter.states();
  analysis.edit_log = rewriter.edit_log();
  analysis.graph = std::move(rewriter.graph());
  return std::move(analysis);
}

TimeAnalysis analyze_time(const TimeQuery& query) { return Walk(query).run(); }

}  // namespace nestrnn::internal::onnx
