#include "io/src/onnx/time/rewriter.h"

#include <algorithm>

#include "io/src/onnx/carry_state.h"
#include "io/src/onnx/schedule.h"
#include "nestrnn/core/ops.h"

namespace nestrnn::internal::onnx {
namespace {

void check_not_merged(const Sequence& x) {
  if (x.fact.outer > 1) throw NotStreamable("needs a delay where time is merged with another axis");
}

// One more slash than any name starts with.
std::string unused_prefix(const GraphProto& graph) {
  size_t slashes = 0;
  for_each_node(graph, [&](const NodeProto& node) {
    for (const std::vector<std::string>* names : {&node.inputs, &node.outputs}) {
      for (const std::string& name : *names)
        slashes = std::max(slashes, std::min(name.find_first_not_of('/'), name.size()));
    }
  });
  return std::string(slashes + 1, '/') + "carried/";
}

}  // namespace

int64_t Sequence::elements(Ratio steps) const {
  const Ratio count = steps * fact.rate;
  if (!count.is_whole()) throw NotStreamable("reads frames that a delay has cut in two");
  return count.num;
}

Rewriter::Rewriter(GraphProto graph, std::string clock_input, int clock_axis, bool flushes)
    : graph_(std::move(graph)),
      clock_input_(std::move(clock_input)),
      clock_axis_(clock_axis),
      flushes_(flushes),
      prefix_(unused_prefix(graph_)) {}

std::string Rewriter::fresh_name() { return prefix_ + std::to_string(names_++); }

std::string Rewriter::constant(const Tensor& value) {
  std::string name = fresh_name();
  graph_.initializers[name] = value.clone();
  if (is_integer(value.dtype())) log_numbers(cast(value, DType::int64).to_vector<int64_t>());
  return name;
}

void Rewriter::log_numbers(const std::vector<int64_t>& numbers) {
  for (const int64_t number : numbers) edit_log_ += std::to_string(number) + ' ';
}

std::vector<std::string> Rewriter::add(std::string op, std::vector<std::string> inputs,
                                       const Integers& attributes, size_t outputs) {
  edit_log_ += op;
  NodeProto node{std::move(op), "", std::move(inputs), {}, {}};
  for (size_t i = 0; i < outputs; ++i) node.outputs.push_back(fresh_name());
  for (const auto& [name, value] : attributes) {
    node.attributes[name] = value;
    log_numbers({value});
  }
  return graph_.nodes.emplace_back(std::move(node)).outputs;
}

// Stored streams hold these names. "state/0/h" is the h of the first recurrent node along time.
std::string Rewriter::add_state(const std::string& part, const TensorSpec& spec,
                                const Tensor& first) {
  const bool is_named = part.starts_with("state/");
  const bool is_zero = !first.defined() || !reduce_any(not_equal(first, 0)).item<bool>();
  states_.push_back({is_named ? part : fmt::format("state/{}/{}", part, counts_[part]++), "", spec,
                     is_zero ? Tensor() : broadcast_to(first, spec.shape()).clone()});
  return states_.back().input;
}

std::string Rewriter::detach(size_t node, size_t output) {
  NodeProto& it = graph_.nodes[node];
  if (it.name.empty()) it.name = it.outputs[0];  // which its label shows
  return it.outputs[output] = fresh_name();
}

void Rewriter::define(const std::string& name, const std::string& value) {
  graph_.nodes.push_back({"Identity", "", {value}, {name}, {}});
}

const std::vector<std::string>& Rewriter::clock() {
  if (!clock_.empty()) return clock_;
  const TensorSpec number({}, DType::int64);
  clock_ = add("nestrnn.Clock", {clock_input_, std::string(kPositionState), std::string(kEndState)},
               {{"axis", clock_axis_}}, 3);
  add_state(std::string(kPositionState), number);
  set_next(clock_[2]);
  add_state(std::string(kEndState), number, full({}, -1, DType::int64));
  set_next(clock_[1]);
  return clock_;
}

std::string Rewriter::positions(const std::string& start, const std::string& delta, Ratio rate) {
  return add("nestrnn.Positions", {clock_input_, start, delta, clock()[0]},
             {{"axis", clock_axis_}, {"num", rate.num}, {"den", rate.den}})[0];
}

std::vector<std::string> Rewriter::live(const Sequence& x) {
  check_not_merged(x);
  return add("nestrnn.Live", {x.name, clock()[0], clock()[1]},
             {{"axis", x.fact.axis},
              {"num", x.fact.rate.num},
              {"den", x.fact.rate.den},
              {"delay", x.delay()},
              {"extra", x.extra}},
             2);
}

Sequence Rewriter::masked(Sequence x, const Tensor& fill, bool at_end) {
  if (x.delay() == 0 && !(at_end && flushes_)) return x;
  const std::string mask = live(x)[0];
  x.name = add("Where", {mask, x.name, constant(fill)})[0];
  return x;
}

Sequence Rewriter::with_history(Sequence x, int64_t count, bool is_padding, const Tensor& first,
                                const std::string& first_name) {
  if (count == 0) return x;
  check_not_merged(x);
  Shape shape = x.spec.shape();
  shape[x.fact.axis] = count;
  std::vector inputs{x.name, add_state("past", TensorSpec(shape, x.spec.dtype()), first)};
  if (first.defined()) inputs.push_back(first_name.empty() ? constant(first) : first_name);
  const std::vector<std::string> outputs =
      add("nestrnn.DelayLine", inputs,
          {{"axis", x.fact.axis}, {"size", count}, {"overlap", x.overlap()}}, 2);
  set_next(outputs[1]);
  x.name = outputs[0];
  const Ratio steps = Ratio(count) / x.fact.rate;
  x.lag = {x.lag.delay + (is_padding ? Ratio() : steps), x.lag.overlap + steps};
  x.extra += is_padding ? count : 0;
  return x;
}

Sequence Rewriter::cropped(Sequence x, int64_t front, int64_t back) {
  if (front + back == 0) return x;
  check_not_merged(x);
  x.name =
      add("nestrnn.Crop", {x.name}, {{"axis", x.fact.axis}, {"front", front}, {"back", back}})[0];
  x.lag = {x.lag.delay - Ratio(front) / x.fact.rate,
           x.lag.overlap - Ratio(front + back) / x.fact.rate};
  return x;
}

Sequence Rewriter::with_lag(Sequence x, const Lag& lag) {
  const int64_t history = x.elements(lag.delay - x.lag.delay);
  x = with_history(std::move(x), history);
  const int64_t back = x.elements(x.lag.overlap - lag.overlap);
  return cropped(std::move(x), 0, back);
}

}  // namespace nestrnn::internal::onnx
