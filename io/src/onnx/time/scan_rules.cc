// Recurrent nodes, running sums and other scans along time, whose state is carried.
#include <algorithm>

#include "io/src/onnx/time/walk.h"
#include "nestrnn/core/ops.h"

namespace nestrnn::internal::onnx {
namespace {

using Kind = TimeFact::Kind;

// Inputs of a recurrent node; c follows h.
constexpr size_t kLengths = 4;
constexpr size_t kInitialH = 5;

// Crops the overlap, since a scan must not see a step twice.
Sequence without_overlap(Walk& walk, Sequence x) {
  if (x.fact.outer > 1) throw NotStreamable("scans an axis in which time is merged with another");
  const int64_t overlap = x.overlap();
  return walk.rewriter.cropped(std::move(x), 0, overlap);
}

// Whether sequence_lens is omitted or covers every step, and so has no effect.
bool has_full_lengths(const Walk& walk, int time) {
  const auto is_full = [&](const Walk::Trace& trace) {
    const Tensor& lengths = walk.input(kLengths, trace).tensor;
    return !lengths.defined() ||
           (!is_recorded(lengths) &&
            reduce_all(equal(lengths, walk.input(0, trace).tensor.shape(time))).item<bool>());
  };
  return is_full(walk.short_trace) && (!walk.has_long_trace() || is_full(walk.long_trace));
}

// For a recurrent node whose batch axis is time, such as a layer that runs along frequency.
void rewrite_time_as_batch(Walk& walk, int batch) {
  const int state_axis = batch;
  for (size_t i = kLengths; i < walk.step().inputs.size(); ++i) {
    const TimeFact fact = walk.fact(i);
    const bool fits = fact.is_sequence()
                          ? fact.axis == (i == kLengths ? 0 : state_axis) || fact.axis < 0
                          : fact.kind == Kind::fixed;
    const Tensor& start = walk.input(i);
    const bool is_per_row =
        i < kInitialH + 2 && start.defined() && !fact.is_sequence() && walk.fact(0).axis >= 0;
    if (!fits ||
        (is_per_row &&
         (is_recorded(start) ||
          !reduce_all(equal(start, slice(start, i == kLengths ? 0 : batch, 0, 1))).item<bool>())))
      throw NotStreamable("has a first state or a length for each position");
  }
  walk.evaluate_both();
  const Lag lag = walk.align(walk.step().reads);
  TimeFact fact = walk.fact(0);
  for (const size_t i : {0, 1, 2}) {
    if (fact.axis != TimeFact::kAnyUnitAxis) fact.axis = i == 0 ? 2 * batch : state_axis;
    walk.set_output(i, fact, lag);
  }
}

}  // namespace

void carry_as_state(Walk& walk, size_t input, size_t output, const std::string& part,
                    const TensorSpec& spec) {
  if (walk.is_carried(input)) return;
  Rewriter& rewriter = walk.rewriter;
  const Tensor& first = walk.input(input);
  std::string start = rewriter.add_state(part, first.defined() ? spec_of(first) : spec, first);
  if (first.defined() &&
      (rewriter.states().back().first.defined() || !walk.original().is_recurrent()))
    start = rewriter.add("nestrnn.First", {walk.original().inputs[input], start})[0];
  NodeProto& node = walk.node();
  node.inputs.resize(std::max(node.inputs.size(), input + 1));
  node.outputs.resize(std::max(node.outputs.size(), output + 1));
  node.inputs[input] = start;
  if (node.outputs[output].empty()) node.outputs[output] = rewriter.fresh_name();
  rewriter.set_next(node.outputs[output]);
}

bool rewrite_recurrent(Walk& walk) {
  const NodeProto& node = walk.original();
  if (!node.is_recurrent() || !walk.fact(0).is_sequence()) return false;
  for (const size_t i : {1, 2, 3}) {
    if (!walk.is_fixed(i)) throw NotStreamable("takes its weights from the steps");
  }
  const int time = node.attribute_or<int64_t>("layout", 0) == 0 ? 0 : 1;
  if (!walk.runs_along(0, time)) {
    if (walk.fact(0).axis == 2) throw NotStreamable("takes the steps as features");
    rewrite_time_as_batch(walk, 1 - time);
    return true;
  }
  if (const auto direction = node.attribute_or<std::string>("direction", "forward");
      direction != "forward") {
    ++walk.analysis.backward_scans;
    throw NotStreamable(
        fmt::format("is {}, and so needs the whole future", direction.value_or("")));
  }
  walk.analysis.scans.push_back(walk.step().label);
  if (!has_full_lengths(walk, time)) throw NotStreamable("takes its lengths from an input");
  walk.evaluate_both();

  Rewriter& rewriter = walk.rewriter;
  const Sequence x = without_overlap(walk, walk.sequence(0, time));
  walk.node().inputs[0] = x.name;
  if (node.inputs.size() > kLengths) walk.node().inputs[kLengths].clear();
  const Shape rows{walk.input(0).shape(1 - time), walk.input(2).shape(2)};
  for (size_t part = 0; part < (node.op == "LSTM" ? 2 : 1); ++part) {
    carry_as_state(walk, kInitialH + part, 1 + part,
                   fmt::format("state/{}/{}", walk.recurrent_nodes, part == 0 ? 'h' : 'c'),
                   TensorSpec(rows.with_axis(time, 1), x.spec.dtype()));
  }
  ++walk.recurrent_nodes;

  // The node must skip the steps before a delayed sequence starts, and after it ends.
  const bool gives_state = walk.wants(1) || walk.wants(2);
  if (gives_state) walk.need_final_state_of(x);
  if (x.delay() > 0 || (gives_state && rewriter.flushes())) {
    const std::string live = rewriter.live(x)[1];
    const std::vector<std::string> rotated =
        rewriter.add("nestrnn.Rotate", {x.name, live}, {{"axis", time}}, 2);
    walk.node().inputs[0] = rotated[0];
    walk.node().inputs[kLengths] = rotated[1];
    if (walk.wants(0)) {
      const std::string y = rewriter.detach(walk.step().node, 0);
      rewriter.define(node.outputs[0],
                      rewriter.add("nestrnn.Rotate", {y, live}, {{"axis", time}, {"back", 1}})[0]);
    }
  }
  walk.set_output(0, {Kind::sequence, time, 1, x.fact.rate}, x.lag);
  for (const size_t i : {1, 2}) walk.set_output(i, {Kind::summary});
  return true;
}

// Prepends the previous chunk's total to each chunk, as one more element.
bool rewrite_cumulative(Walk& walk) {
  const NodeProto& node = walk.original();
  if (!is_cumulative(node) || !walk.fact(0).is_sequence()) return false;
  const bool is_logarithm = node.op == "LogCumSumExp";
  const int axis = checked_axis(is_logarithm ? node.attribute_or<int64_t>("axis", 0).value_or(0)
                                             : only_integer(walk.input(1)),
                                walk.input(0).rank());
  if (!walk.runs_along(0, axis)) return false;
  if (node.attribute_or<int64_t>("reverse", 0) != 0) {
    ++walk.analysis.backward_scans;
    throw NotStreamable("sums from the last step back, and so needs the whole future");
  }
  walk.analysis.scans.push_back(walk.step().label);
  walk.evaluate(walk.short_trace);

  Rewriter& rewriter = walk.rewriter;
  const DType dtype = walk.input(0).dtype();
  Tensor neutral = full({}, node.op == "CumProd" ? 1 : 0, dtype);
  if (is_logarithm) neutral = log(neutral);
  const Sequence x = rewriter.masked(without_overlap(walk, walk.sequence(0, axis)), neutral, false);
  Shape shape = x.spec.shape();
  shape[axis] = 1;
  std::vector inputs{x.name, rewriter.add_state("sum", TensorSpec(shape, dtype), neutral)};
  if (node.op != "CumSum") inputs.push_back(rewriter.constant(neutral));
  const std::string terms =
      rewriter.add("nestrnn.DelayLine", inputs, {{"axis", axis}, {"size", 1}, {"overlap", 0}})[0];
  walk.node().inputs[0] = terms;
  walk.node().attributes.erase("exclusive");
  const std::string sums = rewriter.detach(walk.step().node, 0);
  rewriter.set_next(rewriter.add("nestrnn.Crop", {sums}, {{"axis", axis}, {"last", 1}})[0]);
  const char* dropped = node.attribute_or<int64_t>("exclusive", 0) != 0 ? "back" : "front";
  rewriter.define(node.outputs[0],
                  rewriter.add("nestrnn.Crop", {sums}, {{"axis", axis}, {dropped, 1}})[0]);
  walk.set_output(0, {Kind::sequence, axis, 1, x.fact.rate}, x.lag, true);
  return true;
}

bool rewrite_stateful(Walk& walk) {
  const NodeProto& node = walk.original();
  if (!has_past_state(node) || !walk.fact(0).is_sequence()) return false;
  const bool is_convolution = node.op == "CausalConvWithState";
  const int time = is_convolution ? 2 : 1;
  if (!walk.runs_along(0, time)) return false;
  walk.analysis.scans.push_back(walk.step().label);
  const auto has_steps = [&](size_t i) { return i == 0 || (!is_convolution && i != kPastState); };
  for (size_t i = 1; i < node.inputs.size(); ++i) {
    if (i != kPastState && walk.input(i).defined() &&
        (has_steps(i) ? !walk.runs_along(i, time) : walk.fact(i).kind != Kind::fixed))
      throw NotStreamable("has inputs that treat time differently");
  }
  // An unread output has no shape, so get the state's shape from an extra call that asks for it.
  BoundNode state_call = walk.step();
  state_call.outputs = {kNoSlot, 0};
  state_call.releases.clear();
  Frame own{.slots = {{}}};
  for (size_t i = 0; i < state_call.inputs.size(); ++i)
    state_call.inputs[i] = {.constant = walk.input(i, walk.short_trace)};
  evaluate_node(state_call, own);
  walk.evaluate(walk.short_trace);

  // Steps of zeros before the start or after the end leave attention's state as it is, and push
  // zeros into a convolution's.
  Rewriter& rewriter = walk.rewriter;
  const Lag lag = walk.align(walk.step().reads);
  Sequence x = walk.sequence(0, time);
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (!has_steps(i) || !walk.input(i).defined()) continue;
    x = walk.sequence(i, time);
    x.name = walk.node().inputs[i];
    x.lag = lag;
    x = rewriter.masked(without_overlap(walk, x), zeros({}, x.spec.dtype()), walk.wants(1));
    walk.node().inputs[i] = x.name;
  }
  if ((walk.wants(1) && (x.pending() != 0 || (is_convolution && rewriter.flushes()))) ||
      (is_convolution && x.delay() > 0 && walk.input(kPastState).defined()))
    throw NotStreamable("has state of its own in a model that looks ahead");
  carry_as_state(walk, kPastState, 1, "past", spec_of(own.slots[0].tensor));
  for (const size_t i : {0, 2})
    walk.set_output(i, {Kind::sequence, time, 1, x.fact.rate}, x.lag, true);
  walk.set_output(1, {Kind::summary}, {}, true);
  return true;
}

}  // namespace nestrnn::internal::onnx
