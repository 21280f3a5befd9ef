// A Loop or Scan that takes one time step in each iteration. It is recorded unrolled, to check that
// iteration k touches only step k. Its loop-carried values become state.
#include <algorithm>
#include <ranges>
#include <set>

#include "io/src/onnx/schedule.h"
#include "io/src/onnx/time/walk.h"
#include "nestrnn/core/ops.h"

namespace nestrnn::internal::onnx {
namespace {

using Kind = TimeFact::Kind;

// Where the carried values are, in the node and in its body.
struct LoopPorts {
  explicit LoopPorts(const NodeProto& node)
      : is_scan(node.op == "Scan"),
        body(std::get<Subgraph>(node.attributes.at("body"))),
        first_input(is_scan ? 0 : 2),
        first_output(is_scan ? 0 : 1),
        carried(body->inputs.size() -
                (is_scan ? node.attribute_or<int64_t>("num_scan_inputs", 0).value_or(0) : 2)) {}

  // Whether the body passes carried value `i` through unchanged.
  bool is_invariant(size_t i) const {
    std::string_view name = body->outputs[first_output + i].name;
    const std::vector<const NodeProto*> nodes = schedule(*body);
    for (const NodeProto* node : nodes | std::views::reverse) {
      if (node->op == "Identity" && node->outputs[0] == name) name = node->inputs[0];
    }
    return name == body->inputs[first_input + i].name;
  }

  bool is_scan;
  Subgraph body;
  size_t first_input;
  size_t first_output;
  size_t carried;
};

int64_t list_attribute(const NodeProto& node, std::string_view name, size_t i) {
  const auto values =
      node.attribute_or(name, std::vector<int64_t>()).value_or(std::vector<int64_t>());
  return i < values.size() ? values[i] : 0;
}

// Watches a loop unroll. Counters and the length are plain values while recording, so this also
// tracks their uses: they may only index, through arithmetic that is the same at any position.
class LoopWatch {
 public:
  LoopWatch(Walk& walk, const LoopPorts& ports) : walk_(walk), ports_(ports) {
    for (const int slot : walk.step().reads) {
      if (walk.varies_at(slot)) lengths_.insert(slot);
    }
    for (size_t i = 0; i < ports.carried; ++i) is_invariant.push_back(ports.is_invariant(i));
  }

  void begin_iteration(const BoundGraph& body, Frame& frame) {
    take_effects();
    if (iterations++ == 0) mark_inputs(body, frame);
  }

  void after(const Call& call) {
    const BoundNode& step = call.step();
    const auto gives_plain = [&](int slot) {
      const Value* value = slot == kNoSlot ? nullptr : &call.frame().slots[slot];
      return value == nullptr || (value->tensor.defined() && !is_recorded(value->tensor));
    };
    const bool is_plain = std::ranges::all_of(step.outputs, gives_plain);
    if (step.op == "SequenceInsert" && step.inputs.size() > 2 && call[2].defined())
      misuse = "inserts into a list by position";
    if (step.op == "Shape" || step.op == "Size") {
      walk_.short_trace.tracer.fact(call[0]).is_sequence() ? mark(lengths_, step) : void();
      return;
    }
    for (size_t i = 0; i < step.inputs.size(); ++i) {
      const int slot = step.inputs[i].slot;
      const bool counts = counters_.contains(slot);
      if (!counts && !lengths_.contains(slot)) continue;
      const bool indexes = (i >= step.data_inputs && !step.has_subgraphs) ||
                           (i == 1 && step.op.starts_with("Scatter"));
      const bool picks_step = walk_.short_trace.tracer.fact(call[0]).is_sequence() ||
                              step.op.starts_with("Scatter") || step.op == "Expand" ||
                              step.op == "Reshape";
      if (is_plain ? counts && !keeps_counting(call) : !indexes || (counts && !picks_step))
        misuse = fmt::format("computes with the position or the length, in {}", step.label);
      if (is_plain) mark(counts ? counters_ : lengths_, step);
    }
  }

  void take_effects() {
    const graph::TimeEffects effects = walk_.short_trace.tracer.follow();
    if (refusal.empty()) refusal = effects.refusal;
    for (const auto [begin, count, step] : effects.cuts) {
      // A Scan slices out its step before each iteration, and a Loop within the iteration.
      has_cuts = true;
      is_in_order = is_in_order && count == 1 && begin == iterations - (ports_.is_scan ? 0 : 1);
    }
  }

  std::vector<bool> is_invariant;
  int64_t iterations = 0;
  bool has_cuts = false;
  bool is_in_order = true;
  std::string refusal;
  std::string misuse;

 private:
  static void mark(std::set<int>& slots, const BoundNode& step) {
    for (const int slot : step.outputs) {
      if (slot != kNoSlot) slots.insert(slot);
    }
  }

  static bool keeps_counting(const Call& call) {
    static constexpr auto kOps = std::to_array<std::string_view>(
        {"Add", "And", "Cast", "Concat", "ConstantOfShape", "Expand", "Gather", "Greater",
         "Identity", "Less", "Reshape", "Slice", "Squeeze", "Sub", "Unsqueeze"});
    const std::string& op = call.step().op;
    // A comparison may end the loop, but must not be cast to a number.
    return std::ranges::count(kOps, op) > 0 && (op != "Cast" || call[0].dtype() != DType::boolean);
  }

  // Carried floats become recorded, so that they are state even where they start as constants.
  void mark_inputs(const BoundGraph& body, Frame& frame) {
    if (!ports_.is_scan && body.inputs[0] != kNoSlot) counters_.insert(body.inputs[0]);
    for (size_t i = 0; i < ports_.carried; ++i) {
      const int slot = body.inputs[ports_.first_input + i];
      if (slot == kNoSlot || !frame.slots[slot].tensor.defined() ||
          is_recorded(frame.slots[slot].tensor))
        continue;
      Tensor& start = frame.slots[slot].tensor;
      if (is_invariant[i]) {
        if (walk_.varies(ports_.first_input + i)) lengths_.insert(slot);
      } else if (is_floating(start.dtype())) {
        start = walk_.short_trace.tracer.placeholder(spec_of(start));
      } else {
        counters_.insert(slot);
      }
    }
  }

  Walk& walk_;
  const LoopPorts& ports_;
  std::set<int> counters_;
  std::set<int> lengths_;
};

// Leaves the carried `states` unchanged in iterations that lie outside the whole sequence.
void skip_dead_steps(Walk& walk, const LoopPorts& ports, const std::vector<size_t>& states,
                     const std::string& live) {
  Rewriter& rewriter = walk.rewriter;
  NodeProto& node = walk.node();
  auto body = std::make_shared<GraphProto>(*std::get<Subgraph>(node.attributes.at("body")));
  const std::string is_live = rewriter.fresh_name();
  if (ports.is_scan) {
    node.inputs.push_back(live);
    node.attributes["num_scan_inputs"] = static_cast<int64_t>(node.inputs.size() - ports.carried);
    for (const char* name : {"scan_input_axes", "scan_input_directions"}) {
      if (const auto found = node.attributes.find(name); found != node.attributes.end())
        std::get<std::vector<int64_t>>(found->second).push_back(0);
    }
    body->inputs.push_back({{is_live, TensorSpec({}, DType::boolean)}, {}, true});
  } else {
    if (body->inputs[0].name.empty()) body->inputs[0].name = rewriter.fresh_name();
    body->nodes.push_back({"Gather", "", {live, body->inputs[0].name}, {is_live}, {}});
  }
  for (const size_t i : states) {
    std::string& next = body->outputs[ports.first_output + i].name;
    const std::string computed = std::exchange(next, rewriter.fresh_name());
    body->nodes.push_back(
        {"Where", "", {is_live, computed, body->inputs[ports.first_input + i].name}, {next}, {}});
  }
  node.attributes["body"] = Subgraph(std::move(body));
}

// Aligns all the sequences that the loop reads, and returns the one that it steps through.
Sequence stepped_sequence(Walk& walk, const LoopWatch& watch, const LoopPorts& ports) {
  std::optional<Sequence> found;
  for (const int slot : walk.step().reads) {
    if (!walk.short_trace.tracer.fact(walk.short_trace.reads[slot].tensor).is_sequence()) continue;
    const Sequence x = walk.sequence_at(slot);
    if (x.spec.shape()[x.fact.axis] != watch.iterations ||
        (found && found->fact.rate != x.fact.rate))
      throw NotStreamable("does not take one iteration for each step");
    if (!found || found->fact.is_uniform) found = x;
  }
  if (!found) throw NotStreamable("steps through no sequence");
  const Tensor& trips = walk.input(0, walk.long_trace).tensor;
  if (!ports.is_scan && walk.has_long_trace() && trips.defined() &&
      only_integer(trips) <
          watch.iterations + found->fact.rate.of(walk.long_trace.steps - walk.short_trace.steps))
    throw NotStreamable("stops after a fixed number of steps");
  const Lag lag = walk.align(walk.step().reads);
  if (lag.overlap != Ratio()) throw NotStreamable("steps through padding");
  if (found->lag != lag) found = walk.rewriter.with_lag(*found, lag);
  return *found;
}

void set_stacked_outputs(Walk& walk, const LoopPorts& ports, const Sequence& x) {
  for (size_t i = ports.carried; i < walk.step().outputs.size(); ++i) {
    if (!walk.wants(i)) continue;
    if (list_attribute(walk.original(), "scan_output_directions", i - ports.carried) != 0)
      throw NotStreamable("stacks its steps in reverse");
    const Tensor& stacked = walk.output(i, walk.short_trace).tensor;
    if (!is_recorded(stacked)) throw NotStreamable("stacks positions");
    const int axis = checked_axis(
        list_attribute(walk.original(), "scan_output_axes", i - ports.carried), stacked.rank());
    walk.set_output(i, {Kind::sequence, axis, 1, x.fact.rate}, x.lag, true);
  }
}

void carry_loop(Walk& walk, const LoopWatch& watch, const LoopPorts& ports,
                const std::vector<Value>& finals) {
  const Sequence x = stepped_sequence(walk, watch, ports);
  std::vector<size_t> states;
  bool gives_state = false;
  for (size_t i = 0; i < ports.carried; ++i) {
    const size_t input = ports.first_input + i;
    const Value& start = walk.input(input, walk.short_trace);
    const TimeFact fact = walk.short_trace.tracer.fact(finals[i].tensor);
    if (finals[i].sequence != nullptr) {
      if (start.sequence == nullptr || !start.sequence->empty() ||
          std::ssize(*finals[i].sequence) != watch.iterations)
        throw NotStreamable("carries a list that does not hold one element for each step");
      if (walk.wants(i)) walk.lists[walk.step().outputs[i]] = {x.fact.rate, x.lag};
    } else if (fact.is_sequence()) {
      walk.set_output(i, fact, x.lag, true);
    } else if (watch.is_invariant[i]) {
      if (walk.wants(i) && walk.has_long_trace())
        walk.long_trace.frame.slots[walk.step().outputs[i]] = walk.input(input, walk.long_trace);
    } else if (!is_recorded(finals[i].tensor)) {
      if (walk.wants(i)) throw NotStreamable("gives the number of steps, which no chunk knows");
    } else {
      if (!start.tensor.defined() || spec_of(start.tensor) != spec_of(finals[i].tensor))
        throw NotStreamable("carries a value that grows with the steps");
      carry_as_state(walk, input, i, "loop", {});
      states.push_back(i);
      gives_state = gives_state || walk.wants(i);
      walk.set_output(i, {Kind::summary}, {}, true);
    }
  }
  set_stacked_outputs(walk, ports, x);
  if (gives_state) walk.need_final_state_of(x);
  if (x.delay() > 0 || (gives_state && walk.rewriter.flushes()))
    skip_dead_steps(walk, ports, states, walk.rewriter.live(x)[1]);
}

}  // namespace

bool rewrite_loop(Walk& walk) {
  const NodeProto& node = walk.original();
  // Opset 8's Scan has another form, and is left to the rules of its primitives.
  if ((node.op != "Loop" && (node.op != "Scan" || walk.opset() < 9)) || !walk.reads_sequence())
    return false;
  const LoopPorts ports(node);
  LoopWatch watch(walk, ports);
  std::vector<Value> finals;
  finals.reserve(ports.carried);
  for (size_t i = 0; i < ports.carried; ++i)
    finals.push_back(walk.input(ports.first_input + i, walk.short_trace));
  const BoundGraph* body = nullptr;
  Frame& frame = walk.short_trace.frame;
  const Watcher watcher{.begin =
                            [&](const BoundGraph& graph) {
                              if (body == nullptr) body = &graph;
                              if (body == &graph) watch.begin_iteration(graph, frame);
                            },
                        .after =
                            [&](const Call& call) {
                              if (&call.step() == &walk.step()) return;
                              watch.take_effects();
                              watch.after(call);
                            },
                        .end =
                            [&](const BoundGraph& graph, const Values& results) {
                              if (body == &graph)
                                finals.assign(results.begin() + ports.first_output,
                                              results.begin() + ports.first_output + ports.carried);
                            }};
  frame.watcher = &watcher;
  try {
    walk.evaluate(walk.short_trace);
  } catch (...) {
    frame.watcher = nullptr;
    throw;
  }
  frame.watcher = nullptr;

  // For a sequence of one step, taking that step doesn't show as a cut.
  const bool is_one_step = !walk.has_long_trace() && watch.iterations == 1;
  if (!watch.has_cuts && !is_one_step) return false;
  if (!watch.is_in_order) {
    ++walk.analysis.backward_scans;
    throw NotStreamable(
        "reads other steps than its own, as a backward scan does, and so needs the whole future");
  }
  walk.analysis.scans.push_back(walk.step().label);
  if (!watch.misuse.empty()) throw NotStreamable(watch.misuse);
  if (!watch.refusal.empty()) throw NotStreamable("has a body that " + watch.refusal);
  carry_loop(walk, watch, ports, finals);
  return true;
}

// A list that a Loop has filled may only go to ConcatFromSequence.
bool rewrite_list(Walk& walk) {
  const auto is_list = [&](int slot) { return walk.lists.contains(slot); };
  if (std::ranges::none_of(walk.step().reads, is_list)) return false;
  const NodeProto& node = walk.original();
  if (node.op != "ConcatFromSequence") throw NotStreamable("reads a list of all the steps");
  walk.evaluate(walk.short_trace);
  const auto [rate, lag] = walk.lists[walk.step().inputs[0].slot];
  const Tensor& joined = walk.output(0, walk.short_trace).tensor;
  const int axis = checked_axis(node.attribute_or<int64_t>("axis", 0).value_or(0), joined.rank());
  const Ratio each(joined.shape(axis), std::ssize(*walk.input(0, walk.short_trace).sequence));
  walk.set_output(0, {Kind::sequence, axis, 1, rate * each}, lag, true);
  return true;
}

}  // namespace nestrnn::internal::onnx
