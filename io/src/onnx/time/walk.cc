#include "io/src/onnx/time/walk.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <ranges>

#include "core/internal/budgets.h"
#include "core/internal/flush_denormals.h"
#include "nestrnn/core/ops.h"

namespace nestrnn::internal::onnx {
namespace {

constexpr int64_t kFarSteps = 1 << 20;
using Kind = TimeFact::Kind;

// The slots whose values, and not just their shapes, reach an output.
std::set<int> slots_that_matter(const BoundGraph& graph) {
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

Rewriter rewriter_for(const TimeQuestion& question) {
  const auto [input, axis] = *question.axes.begin();
  return {question.model.graph, question.model.graph.inputs[input].name, axis, question.flushes};
}

}  // namespace

bool have_same_bits(const Tensor& a, const Tensor& b) {
  if (spec_of(a) != spec_of(b)) return false;
  const Tensor x = a.contiguous();
  const Tensor y = b.contiguous();
  return x.is(y) || std::memcmp(raw(x), raw(y), byte_size(x)) == 0;
}

Walk::Walk(const TimeQuestion& question)
    : rewriter(rewriter_for(question)),
      question_(question),
      matters_(slots_that_matter(question.translation.graph)) {
  near.steps = question.steps;
  far.steps = (kFarSteps / near.steps + 2) * near.steps;
  for (Side* side : {&near, &far}) {
    side->frame.slots.resize(question.translation.slots);
    side->frame.iterations_left = question.translation.max_iterations;
    side->frame.is_recording = true;
    for (size_t i = 0; i < question.model.graph.inputs.size(); ++i) {
      const ValueProto& port = question.model.graph.inputs[i];
      const int slot = question.translation.graph.inputs[i];
      if (slot == kNoSlot) continue;
      Shape shape = port.spec.shape();
      std::ranges::replace(shape, kUnknown, question.open_size);
      TimeFact fact;
      if (const auto found = question.axes.find(i); found != question.axes.end()) {
        fact = {Kind::sequence, found->second};
        shape[fact.axis] = side->steps;
      }
      side->frame.slots[slot].tensor =
          side->tracer.placeholder(TensorSpec(shape, port.spec.dtype()), fact);
      names_[slot] = port.name;
    }
  }
}

const Value& Walk::input(size_t i, const Side& side) const {
  static const Value none;
  if (i >= step_->inputs.size()) return none;
  const Source& source = step_->inputs[i];
  return source.slot == kNoSlot ? source.constant : side.reads.at(source.slot);
}

bool Walk::varies_at(int slot) const {
  if (slot == kNoSlot || !has_far()) return false;
  const Tensor& a = near.reads.at(slot).tensor;
  const Tensor& b = far.reads.at(slot).tensor;
  return a.defined() && b.defined() && !is_recorded(a) && !is_recorded(b) && !have_same_bits(a, b);
}

bool Walk::varies(size_t i) const {
  return i < step_->inputs.size() && varies_at(step_->inputs[i].slot);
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
  if (fact(i).is_sequence() || (step_->inputs[i].influence & question_.state) == 0)
    throw NotStreamable("starts from an input; name that as state");
  return true;
}

Sequence Walk::sequence_of(const Tensor& tensor, int slot, std::optional<int> axis) const {
  Sequence x{names_.at(slot), near.tracer.fact(tensor), {}, spec_of(tensor)};
  if (const auto found = lags_.find(slot); found != lags_.end()) x.lag = found->second;
  x.fact.axis = axis.value_or(x.fact.axis);
  if (x.fact.axis == TimeFact::kAnyUnitAxis)
    throw NotStreamable("needs a delay on an axis of one step that a reshape has hidden");
  if (!(x.fact.rate * near.steps).is_whole())
    throw NotStreamable("comes after strides that don't divide the length");
  x.extra = tensor.shape(x.fact.axis) / x.fact.outer - x.elements(near.steps);
  return x;
}

Sequence Walk::sequence_at(int slot, std::optional<int> axis) const {
  return sequence_of(near.reads.at(slot).tensor, slot, axis);
}

Sequence Walk::sequence(size_t i, std::optional<int> axis) const {
  return sequence_at(step_->inputs[i].slot, axis);
}

graph::TimeEffects Walk::evaluate(Side& side) const {
  for (const auto& [slot, value] : side.reads) side.frame.slots[slot] = value;
  const graph::NodeScope scope(step_->label);
  evaluate_node(*step_, side.frame);
  return side.tracer.follow();
}

void Walk::evaluate_both() {
  evaluate(near);
  if (has_far()) evaluate(far);
}

bool Walk::wants(size_t output) const {
  return output < step_->outputs.size() && step_->outputs[output] != kNoSlot;
}

void Walk::set_output(size_t i, const TimeFact& fact, const Lag& lag, bool infers_far) {
  if (!wants(i)) return;
  const int slot = step_->outputs[i];
  lags_[slot] = lag;
  Tensor& tensor = near.frame.slots[slot].tensor;
  tensor = near.tracer.placeholder(spec_of(tensor), fact);
  if (!has_far()) return;
  Tensor& other = far.frame.slots[slot].tensor;
  Shape shape = (infers_far ? tensor : other).shape();
  if (infers_far && fact.is_sequence())
    shape[fact.axis] += fact.outer * fact.rate.of(far.steps - near.steps);
  other = far.tracer.placeholder(TensorSpec(shape, tensor.dtype()), fact);
}

// Chunks start with the one that starts first, and end with the one that ends first.
Lag Walk::align(const std::vector<int>& slots) {
  std::map<int, Lag> own;
  for (const int slot : slots) {
    const TimeFact fact = near.tracer.fact(near.reads.at(slot).tensor);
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
    Rewriter::replace_reads(node(), names_[slot], delayed);
  }
  return common;
}

void Walk::need_multiple_of(int64_t steps) {
  int64_t& multiple = answer.timing.chunk_multiple;
  multiple = Ratio(std::lcm(multiple, steps)).num;
  answer.is_too_short = answer.is_too_short || near.steps % multiple != 0;
}

void Walk::refuse(const std::string& reason) {
  if (!answer.refusal.empty()) return;
  // Its gathers would otherwise get the blame.
  const bool resizes = step_->op == "Resize" || step_->op == "Upsample";
  answer.refusal =
      step_->label + " " + (resizes ? "does not repeat each step a whole number of times" : reason);
}

// Each size must grow with the length as its fact says.
void Walk::check_outputs() {
  for (size_t i = 0; i < step_->outputs.size(); ++i) {
    if (!wants(i) || !output(i, near).tensor.defined()) continue;
    const Tensor& tensor = output(i, near).tensor;
    const TimeFact fact = near.tracer.fact(tensor);
    Shape expected = tensor.shape();
    if (fact.is_sequence()) need_multiple_of(fact.rate.den);
    if (!has_far()) continue;
    if (fact.is_sequence() &&
        (fact.axis == TimeFact::kAnyUnitAxis || expected[fact.axis] < 2 * fact.outer)) {
      answer.is_too_short = true;
    } else if (fact.is_sequence()) {
      expected[fact.axis] += fact.outer * fact.rate.of(far.steps - near.steps);
    }
    if (!output(i, far).tensor.defined() || output(i, far).tensor.shape() != expected)
      throw NotStreamable(
          "depends on the position or the length, in a way that chunks can't follow");
  }
}

// Keras takes the first step through its cell just to learn the shape of a result.
bool Walk::follow_shapes_alone() {
  const bool cuts = step_->op == "Slice" || step_->op == "Gather";
  if (!cuts || !fact(0).is_sequence() || matters_.contains(step_->outputs[0])) return false;
  if (evaluate(near).cuts.empty()) return false;
  if (has_far()) {
    evaluate(far);
    if (output(0, near).tensor.shape() != output(0, far).tensor.shape()) return false;
  } else if (output(0, near).tensor.size() != input(0).size() / input(0).shape(fact(0).axis)) {
    return false;
  }
  set_output(0, {});
  return true;
}

void Walk::visit() {
  for (Side* side : {&near, &far}) {
    side->reads.clear();
    for (const int slot : step_->reads) side->reads[slot] = side->frame.slots[slot];
  }
  for (size_t i = 0; i < step_->outputs.size(); ++i) {
    if (wants(i)) names_[step_->outputs[i]] = original().outputs[i];
  }
  try {
    if (follow_shapes_alone()) return;
    const std::array rules{follow_list,     follow_sizes,  follow_window,    follow_stft,
                           follow_pad,      follow_concat, follow_recurrent, follow_cumulative,
                           follow_stateful, follow_loop};
    if (std::ranges::none_of(rules, [&](auto rule) { return rule(*this); }))
      follow_pointwise(*this);
    check_outputs();
  } catch (const NotStreamable& error) {
    // It goes on, to learn what else runs along this axis.
    refuse(error.what());
    evaluate(near);
    for (size_t i = 0; i < step_->outputs.size(); ++i) {
      if (!wants(i) || !output(i, near).tensor.defined()) continue;
      const Tensor& tensor = output(i, near).tensor;
      const auto is_like = [&](const auto& read) {
        const TimeFact fact = near.tracer.fact(read.second.tensor);
        return fact.is_sequence() && fact.axis >= 0 && read.second.tensor.rank() == tensor.rank() &&
               read.second.tensor.shape(fact.axis) == tensor.shape(fact.axis);
      };
      const auto like = std::ranges::find_if(near.reads, is_like);
      set_output(i,
                 like != near.reads.end() ? near.tracer.fact(like->second.tensor)
                                          : TimeFact{Kind::summary},
                 {}, true);
    }
  }
}

void Walk::finish_output(size_t index) {
  const int slot = question_.translation.graph.outputs[index].slot;
  if (slot == kNoSlot) return;
  const std::string& name = question_.model.graph.outputs[index].name;
  near.reads = {{slot, near.frame.slots[slot]}};
  far.reads = {{slot, far.frame.slots[slot]}};
  if (varies_at(slot)) throw NotStreamable("depends on the length");
  const Tensor& tensor = near.reads[slot].tensor;
  const TimeFact fact = near.tracer.fact(tensor);
  if (!fact.is_sequence() || answer.timing.outputs.contains(name) ||
      (fact.axis == TimeFact::kAnyUnitAxis && lags_[slot] == Lag()))
    return;
  if (fact.outer > 1) throw NotStreamable("has time merged with an outer axis");

  Sequence y = sequence_at(slot);
  if (y.lag != Lag() || rewriter.flushes()) {
    const std::string whole = y.name = rewriter.fresh_name();
    for (NodeProto& node : rewriter.graph().nodes) {
      if (node.name.empty() && !node.outputs.empty() && node.outputs[0] == name) node.name = name;
      std::ranges::replace(node.outputs, name, whole);
      Rewriter::replace_reads(node, name, whole);
    }
    y = rewriter.masked(rewriter.cropped(y, 0, y.overlap()), zeros({}, tensor.dtype()), true);
    rewriter.define(name, y.name);
  }
  answer.timing.outputs[name] = {fact.axis, y.delay(), y.extra};
  answer.rates[name] = fact.rate;
  answer.timing.delay = std::max(answer.timing.delay, (Ratio(y.pending()) / fact.rate).ceil());
}

TimeAnswer Walk::run() {
  const FlushDenormals flush;
  const auto fail_with = [&](const std::string& text) {
    if (answer.refusal.empty()) answer.refusal = text;
    answer.has_failed = true;
  };
  try {
    for (const BoundNode& step : question_.translation.graph.steps) {
      step_ = &step;
      const size_t known = rewriter.states().size();
      visit();
      if (rewriter.states().size() > known && std::ranges::count(answer.scans, step.label) == 0)
        answer.remembering.push_back(step.label);
    }
  } catch (const Unrecordable& error) {
    fail_with(fmt::format("{} can't be followed: {}", step_->label, error.what()));
  } catch (const Error& error) {
    if (error.code() == ErrorCode::out_of_memory) throw;
    Deadline::check();  // running out of time says nothing about this axis
    fail_with(fmt::format("{} does not take any number of steps: {}", step_->label, error.what()));
  }
  for (size_t i = 0; i < question_.model.graph.outputs.size() && answer.refusal.empty(); ++i) {
    try {
      finish_output(i);
    } catch (const NotStreamable& error) {
      answer.refusal = fmt::format("the output {} {}",
                                   printable(question_.model.graph.outputs[i].name), error.what());
    }
  }
  if (rewriter.flushes()) rewriter.clock();
  answer.states = rewriter.states();
  answer.history = rewriter.history();
  answer.graph = std::move(rewriter.graph());
  return std::move(answer);
}

TimeAnswer follow_time(const TimeQuestion& question) { return Walk(question).run(); }

}  // namespace nestrnn::internal::onnx
