// If, Loop and Scan, with random bodies.
#include "support/random_nodes.h"

namespace nestrnn::test {
namespace {

using Value = GraphValue;
using Values = GraphBuilder::Values;
using Ints = GraphBuilder::Ints;

constexpr int kMaxDepth = 2;

// One or two values, whose shapes and dtypes a body's results take.
Values some_values(GraphBuilder& g) {
  Values values{g.floating()};
  if (g.chance(0.5)) values.push_back(g.any());
  return values;
}

// Adds random nodes, and returns a bounded result like each of `like` that also depends on it.
Values body_results(GraphBuilder& g, const Values& like) {
  for (int64_t i = g.between(0, 2); i > 0 && g.depth() <= kMaxDepth; --i) add_random_node(g);
  Values results;
  for (const Value& x : like) {
    const std::string op = x.dtype == DType::boolean ? "Xor" : g.one_of({"Add", "Sub"});
    results.push_back(g.chance(0.1) ? x : g.bounded(g.apply(op, {x, g.any(x.dtype, x.shape)})));
  }
  return results;
}

// Declares a body's inputs.
Values parameters(GraphBuilder& g, const Values& like) {
  Values inputs;
  for (const Value& x : like) g.keep(inputs.emplace_back(g.input(x.shape, x.dtype)));
  return inputs;
}

Values branch(GraphBuilder& g, const Value& condition, const Values& like,
              const std::function<Values()>& then_body) {
  const GraphWriter then_branch = g.subgraph(then_body);
  const GraphWriter else_branch = g.subgraph([&] { return body_results(g, like); });
  return g.nodes("If", {condition}, like,
                 {{"then_branch", &then_branch}, {"else_branch", &else_branch}});
}

void conditional(GraphBuilder& g, const std::string& name) {
  const Values like = some_values(g);
  const Value condition = g.operand(DType::boolean, {}, name == "constant If" ? 1 : 0);
  const auto body = [&] { return body_results(g, like); };
  const auto nested = [&] { return branch(g, g.any(DType::boolean, {}), like, body); };
  const Values results =
      name == "nested If" ? branch(g, condition, like, nested) : branch(g, condition, like, body);
  for (const Value& y : results) g.keep(y);
}

// The branch would fail for a stream that does not take it.
void guarded_gather(GraphBuilder& g, const std::string& /*name*/) {
  const Value x = g.any();
  const Value index = g.computed_integers({}, 0, 2 * x.shape[0]);
  const Value is_valid = g.compare("Less", index, g.scalar(x.shape[0], DType::int64));
  const Value other = g.any(x.dtype, x.shape.without_axis(0));
  g.keep(branch(g, is_valid, {other},
                [&] { return Values{g.node("Gather", {x, index}, other.shape)}; })[0]);
}

void guarded_division(GraphBuilder& g, const std::string& /*name*/) {
  const Value x = g.any(DType::int64);
  const Value divisor = g.computed_integers({}, -1, 2);
  g.keep(branch(g, g.cast(divisor, DType::boolean), {x},
                [&] { return Values{g.apply("Div", {x, divisor})}; })[0]);
}

void loop(GraphBuilder& g, const std::string& name) {
  const bool is_counted_by_data = name == "Loop, count by data";
  const bool is_ended_by_data = name == "Loop, condition by data";
  const int64_t trips = g.one_of({0, 1, 2, 3, 3, 5});
  const Values carried = some_values(g);
  const Value table = g.any(DType::float32, {5, 2});
  Values inputs{is_counted_by_data ? g.computed_integers({}, 0, 4) : g.scalar(trips, DType::int64),
                is_ended_by_data ? g.operand(DType::boolean, {}) : g.scalar(1, DType::boolean)};
  inputs.insert(inputs.end(), carried.begin(), carried.end());
  Values outputs = carried;
  const GraphWriter body = g.subgraph([&] {
    const Value iteration = g.input({}, DType::int64);
    const Value condition = g.input({}, DType::boolean);
    g.keep(g.node("Gather", {table, iteration}, {2}));
    Values results = body_results(g, parameters(g, carried));
    if (!is_counted_by_data && !is_ended_by_data) {
      const Value& step = results.emplace_back(g.any());
      outputs.push_back({step.shape.with_axis(0, trips), step.dtype});
    }
    results.insert(results.begin(), is_ended_by_data ? g.any(DType::boolean, {}) : condition);
    return results;
  });
  for (const Value& y : g.nodes("Loop", inputs, outputs, {{"body", &body}})) g.keep(y);
}

void scan_over(GraphBuilder& g, const std::string& op) {
  const Values carried = some_values(g);
  Value sequence = g.any();
  const int axis = g.axis(sequence);
  if (sequence.shape[axis] > 5) sequence = g.slice(sequence, axis, 0, 5);
  Values outputs = carried;
  int output_axis = 0;
  const GraphWriter body = g.subgraph([&] {
    const Values state = parameters(g, carried);
    parameters(g, {{sequence.shape.without_axis(axis), sequence.dtype}});
    Values results = body_results(g, state);
    const Value& step = results.emplace_back(g.any());
    output_axis = static_cast<int>(g.between(0, step.rank()));
    outputs.push_back({step.shape.with_axis(output_axis, sequence.shape[axis]), step.dtype});
    return results;
  });
  Values inputs = carried;
  inputs.push_back(sequence);
  outputs = g.nodes(op, inputs, outputs,
                    {{"body", &body},
                     {"num_scan_inputs", 1},
                     {"scan_input_axes", Ints{axis}},
                     {"scan_input_directions", Ints{g.between(0, 1)}},
                     {"scan_output_axes", Ints{output_axis}},
                     {"scan_output_directions", Ints{g.between(0, 1)}}});
  for (const Value& y : outputs) g.keep(y);
}

// The listing shows a sequence as one of its elements.
void sequence_of_tensors(GraphBuilder& g, const std::string& /*name*/) {
  const Value x = g.any();
  const Value pair = g.apply("SequenceConstruct", {x, g.operand(x.dtype, x.shape)});
  const Value three = g.apply("SequenceInsert", {pair, g.any(x.dtype, x.shape)});
  g.keep(g.apply("SequenceAt", {three, g.scalar(g.between(-3, 2), DType::int64)}));
  g.keep(g.node("ConcatFromSequence", {three}, x.shape.with_axis(0, 3),
                {{"axis", 0}, {"new_axis", 1}}));
}

}  // namespace

std::vector<Recipe> control_recipes() {
  return {{"If by data", conditional, 3},
          {"constant If", conditional},
          {"nested If", conditional},
          {"If that guards a Gather", guarded_gather},
          {"If that guards a Div", guarded_division},
          {"Loop, constant count", loop, 2},
          {"Loop, count by data", loop, 2},
          {"Loop, condition by data", loop},
          {"Scan", scan_over, 2},
          {"sequence", sequence_of_tensors, 0}};
}

}  // namespace nestrnn::test
