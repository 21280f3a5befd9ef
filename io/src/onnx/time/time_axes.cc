#include "io/src/onnx/time/time_axes.h"

#include <algorithm>
#include <memory>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "io/src/onnx/schedule.h"

namespace nestrnn::internal::onnx {
namespace {

using Axes = std::map<size_t, int>;

// Multiples of the usual strides, tried until one is long enough. Loops unroll, so short is quick.
constexpr std::array<int64_t, 4> kLengths{24, 960, 23'040, 161'280};
constexpr std::array<int64_t, 2> kOpenSizes{1, 48};

// This axis, and the matching axes of the other inputs. They match by name if `by_name` and the
// axis has a name, and otherwise by index and size.
Axes axes_like(const GraphProto& graph, const std::vector<size_t>& inputs, size_t chosen, int axis,
               bool by_name) {
  const ValueProto& first = graph.inputs[chosen];
  Axes axes{{chosen, axis}};
  for (const size_t i : inputs) {
    const ValueProto& input = graph.inputs[i];
    for (int other = 0; other < input.spec.shape().rank(); ++other) {
      const bool is_alike =
          by_name && !first.axis_names[axis].empty()
              ? input.axis_names[other] == first.axis_names[axis]
              : other == axis && input.spec.shape()[other] == first.spec.shape()[axis];
      if (is_alike) axes.emplace(i, other);
    }
  }
  return axes;
}

int64_t declared_steps(const TimeQuery& query) {
  const auto [input, axis] = *query.axes.begin();
  return query.model.graph.inputs[input].spec.shape()[axis];
}

// Analyses the graph at the first length that is conclusive. A graph that was exported for one
// fixed length is analysed at that length.
TimeCandidate try_axes(TimeQuery query) {
  const int64_t declared = declared_steps(query);
  std::unique_ptr<TimeCandidate> best;
  const auto try_length = [&](int64_t steps, bool is_frozen) {
    query.steps = steps;
    query.is_frozen = is_frozen;
    TimeAnalysis analysis = analyze_time(query);
    const bool is_conclusive = !analysis.has_failed && !analysis.is_too_short;
    const auto evidence = [](const TimeAnalysis& it) {
      return std::ssize(it.scans) + it.backward_scans + it.windows;
    };
    if (is_conclusive || !best || evidence(analysis) > evidence(best->analysis))
      best = std::make_unique<TimeCandidate>(
          TimeCandidate{query, std::move(analysis), declared == kUnknown});
    return is_conclusive;
  };
  for (const int64_t open_size : kOpenSizes) {
    query.open_size = open_size;
    // A declared length may be inconclusive even though the graph takes other lengths.
    const bool takes_any =
        (declared >= 3 && try_length(declared, false)) ||
        std::ranges::any_of(std::span(kLengths).first(declared == kUnknown ? kLengths.size() : 2),
                            [&](int64_t steps) { return try_length(steps, false); });
    if (takes_any && (declared == kUnknown || best->analysis.refusal.empty())) break;
    if (declared != kUnknown && try_length(declared, true)) break;
  }
  return std::move(*best);
}

using Reached = std::unordered_set<std::string_view>;

bool has_hidden_state(const NodeProto& node, const Reached& reached) {
  const auto is_reached = [&](size_t i) {
    return i < node.inputs.size() && reached.contains(node.inputs[i]);
  };
  if (has_past_state(node)) return !is_reached(kPastState);
  if (is_cumulative(node)) return node.attribute_or<int64_t>("reverse", 0) == 0;
  if (node.is_recurrent())
    return node.attribute_or<std::string>("direction", "forward") == "forward" &&
           (!is_reached(5) || (node.op == "LSTM" && !is_reached(6)));
  const Subgraph body = node.attribute_or<Subgraph>("body", nullptr).value_or(nullptr);
  if (body == nullptr) return false;
  const size_t first = node.op == "Scan" ? 0 : 2;
  const auto scanned =
      static_cast<size_t>(node.attribute_or<int64_t>("num_scan_inputs", 0).value_or(0));
  for (size_t i = first; i + scanned < body->inputs.size() && i + scanned >= i; ++i) {
    // Counters, weights and lists are loop-carried too, but no input data reaches what the body
    // reads of them.
    const size_t next = i - first / 2;
    const auto computes_with = [&](const NodeProto& inner) {
      return inner.op != "SequenceInsert" && !inner.op.starts_with("Scatter") &&
             std::ranges::count(inner.inputs, body->inputs[i].name) > 0;
    };
    if (!is_reached(i) && next < body->outputs.size() &&
        reached.contains(body->outputs[next].name) &&
        std::ranges::any_of(body->nodes, computes_with))
      return true;
  }
  return false;
}

// For each value that is computed from a size, the value that was measured.
using Measured = std::unordered_map<std::string_view, std::string_view>;

bool measures(const NodeProto& node) { return node.op == "Shape" || node.op == "Size"; }

// The value whose size the node takes or reads as its first input; empty if there is none.
std::string_view measured_by(const NodeProto& node, const Measured& measured) {
  if (node.inputs.empty()) return {};
  if (measures(node)) return node.inputs[0];
  const auto found = measured.find(node.inputs[0]);
  return found != measured.end() ? found->second : std::string_view();
}

// Whether `branch` has a recurrence and reads `state`, and `other` does without `state`.
bool resumes_from(std::string_view state, const GraphProto& branch, const GraphProto& other) {
  const auto reads_state = [&](const GraphProto& graph) {
    bool reads = false;
    for_each_node(graph, [&](const NodeProto& node) {
      reads = reads || std::ranges::count(node.inputs, state) > 0;
    });
    return reads;
  };
  return std::ranges::any_of(branch.nodes, &NodeProto::is_recurrent) && reads_state(branch) &&
         !reads_state(other);
}

// TorchScript's `if len(state)` has a branch that starts from zeros for a caller who gives no
// state. A stream always gives one, so it never takes that branch.
const GraphProto* branch_without(std::string_view state, const NodeProto& node) {
  const Subgraph yes = node.attribute_or<Subgraph>("then_branch", nullptr).value_or(nullptr);
  const Subgraph no = node.attribute_or<Subgraph>("else_branch", nullptr).value_or(nullptr);
  if (state.empty() || yes == nullptr || no == nullptr) return nullptr;
  if (resumes_from(state, *yes, *no)) return &*no;
  return resumes_from(state, *no, *yes) ? &*yes : nullptr;
}

// Adds the labels of scans with hidden state to `labels`. Adds to `reached` the values that depend
// on the inputs' data, and not just on their shapes.
void find_scans(const GraphProto& graph, Reached& reached, std::vector<std::string>& labels) {
  Measured measured;
  for (const NodeProto* node : schedule(graph)) {
    const Names reads = names_read(*node);
    const std::string_view of = measured_by(*node, measured);
    if (measures(*node) || std::ranges::none_of(reads, [&](std::string_view name) {
          return reached.contains(name);
        })) {
      for (const std::string& output : node->outputs) measured[output] = of;
      continue;
    }
    const GraphProto* untaken = branch_without(of, *node);
    for (const auto& attribute : node->attributes) {
      const auto* body = std::get_if<Subgraph>(&attribute.second);
      if (body == nullptr || &**body == untaken) continue;
      for (size_t i = 0; i < std::min((*body)->inputs.size(), node->inputs.size()); ++i) {
        if (reached.contains(node->inputs[i])) reached.insert((*body)->inputs[i].name);
      }
      find_scans(**body, reached, labels);
    }
    if (has_hidden_state(*node, reached)) labels.push_back(node->label());
    for (const std::string& output : node->outputs) {
      if (!output.empty()) reached.insert(output);
    }
  }
}

}  // namespace

std::string TimeCandidate::text() const {
  const auto [input, axis] = *query.axes.begin();
  return fmt::format("{}={}", printable(query.model.graph.inputs[input].name), axis);
}

std::vector<TimeCandidate> try_time_axes(const ModelProto& model, const Translation& translation,
                                         std::span<const StatePair> pairs,
                                         const std::map<std::string, int>& given) {
  const GraphProto& graph = model.graph;
  TimeQuery query{model, translation, {}};
  std::vector<size_t> inputs;
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    const auto& [name, spec] = static_cast<const GraphPort&>(graph.inputs[i]);
    if (!spec.has_rank())
      fail(ErrorCode::unsupported, "the input {} has no declared rank", printable(name));
    if (std::ranges::count(pairs, name, &StatePair::input) > 0) {
      query.state |= influence_of(i);
    } else if (translation.graph.inputs[i] != kNoSlot) {
      inputs.push_back(i);
    }
    if (const auto found = given.find(name); found != given.end())
      query.axes[i] = checked_axis(found->second, spec.shape().rank());
  }
  if (!query.axes.empty()) {
    const auto [input, axis] = *query.axes.begin();
    if (!graph.inputs[input].axis_names[axis].empty())
      query.axes.merge(axes_like(graph, inputs, input, axis, true));
    return {try_axes(query)};
  }

  std::vector<TimeCandidate> candidates;
  std::set<std::pair<size_t, int>> tried;
  for (const size_t input : inputs) {
    for (int axis = 0; axis < graph.inputs[input].spec.shape().rank(); ++axis) {
      if (tried.contains({input, axis}) || graph.inputs[input].spec.shape()[axis] == 0) continue;
      // Exporters may give one axis another name in each input, or two axes one size.
      std::unique_ptr<TimeCandidate> best;
      std::set<Axes> seen;
      for (const Axes& axes : {axes_like(graph, inputs, input, axis, true),
                               axes_like(graph, inputs, input, axis, false), Axes{{input, axis}}}) {
        if (!seen.insert(axes).second || (best && best->analysis.refusal.empty())) continue;
        query.axes = axes;
        TimeCandidate candidate = try_axes(query);
        if (!best || candidate.analysis.refusal.empty() ||
            (best->analysis.has_failed && !candidate.analysis.has_failed))
          best = std::make_unique<TimeCandidate>(std::move(candidate));
      }
      tried.insert(best->query.axes.begin(), best->query.axes.end());
      candidates.push_back(std::move(*best));
    }
  }
  return candidates;
}

std::vector<const TimeCandidate*> best_candidates(std::span<const TimeCandidate> candidates,
                                                  std::span<const std::string> hidden,
                                                  bool has_pairs) {
  const auto score_of = [&](const TimeCandidate& candidate) {
    const TimeAnalysis& analysis = candidate.analysis;
    const auto is_fed = [&](const std::string& label) {
      return std::ranges::count(hidden, label) == 0;
    };
    const bool has_state = analysis.caches > 0 || std::ranges::any_of(analysis.scans, is_fed);
    // A model with state pairs takes one frame or any number of them, so a long fixed axis is not
    // time.
    const bool may_be_time =
        !has_pairs || has_state || candidate.is_open || declared_steps(candidate.query) == 1;
    const bool is_used = may_be_time && (!analysis.scans.empty() || analysis.backward_scans > 0 ||
                                         analysis.windows > 0);
    return std::array{is_used,
                      is_used && has_state,
                      is_used && candidate.is_open,
                      is_used && !analysis.scans.empty(),
                      is_used && analysis.backward_scans > 0 && analysis.scans.empty(),
                      is_used && declared_steps(candidate.query) != 1};
  };
  std::array<bool, 6> strongest{true};
  for (const TimeCandidate& candidate : candidates)
    strongest = std::max(strongest, score_of(candidate));
  std::vector<const TimeCandidate*> best;
  for (const TimeCandidate& candidate : candidates) {
    if (score_of(candidate) == strongest) best.push_back(&candidate);
  }
  return best;
}

std::vector<std::string> scans_with_hidden_state(const GraphProto& graph) {
  Reached reached;
  for (const ValueProto& input : graph.inputs) reached.insert(input.name);
  std::vector<std::string> labels;
  find_scans(graph, reached, labels);
  return labels;
}

}  // namespace nestrnn::internal::onnx
