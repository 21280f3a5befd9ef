#include "io/src/onnx/recurrences/loop_body.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "io/src/onnx/schedule.h"

namespace nestrnn::internal::onnx::recurrences {
namespace {

constexpr int kMaxSearchDepth = 4;

// Finds the node that produces a value, before the body's facts are known.
class Producers {
 public:
  explicit Producers(std::span<const NodeProto* const> nodes) {
    for (const NodeProto* node : nodes) {
      if (!node->outputs.empty()) nodes_[node->outputs[0]] = node;
    }
  }

  const NodeProto* find(std::string_view name, std::string_view op, size_t inputs) const {
    const auto found = nodes_.find(name);
    if (found == nodes_.end()) return nullptr;
    const NodeProto* node = found->second;
    return node->op == op && node->inputs.size() == inputs ? node : nullptr;
  }

  std::string_view without_identities(std::string_view name) const {
    for (int i = 0; i < kMaxSearchDepth; ++i) {
      if (const NodeProto* node = find(name, "Identity", 1)) name = node->inputs[0];
    }
    return name;
  }

 private:
  std::unordered_map<std::string_view, const NodeProto*> nodes_;
};

// tf2onnx compares counts as floats, which hold them exactly up to 2^24.
const Fact& without_casts(const Fact& value) {
  constexpr std::array<int64_t, 4> kWideTypes{1, 6, 7, 11};  // float, int32, int64 and double
  const Fact* count = &value;
  for (int i = 0; i < kMaxSearchDepth; ++i) {
    if (count->is("Cast") && std::ranges::count(kWideTypes, count->attribute("to", 0)) > 0 &&
        !count->constant.defined())
      count = &count->input(0);
  }
  return *count;
}

std::optional<Dim> count_of(const Fact& value) {
  const Fact& count = without_casts(value);
  if (count.elements && count.elements->size() == 1) return count.elements->front();
  const std::optional<float> real = count.scalar();
  if (!real || *real < 0 || *real > 1 << 24 || *real != std::floor(*real)) return std::nullopt;
  return Dim{static_cast<int64_t>(*real)};
}

// Whether `value` is `counter` + 1. If `counter` is null, any loop counter will do.
bool is_increment(const Fact& value, const Fact* counter = nullptr) {
  return value.is("Add") && std::ranges::any_of(std::array<size_t, 2>{0, 1}, [&](size_t i) {
           const Fact& x = value.input(i);
           return (counter != nullptr ? &x == counter : x.is_counter) &&
                  value.input(1 - i).elements == Dims{{1}};
         });
}

// Proves that a Loop's conditions let it run for `steps` iterations, and whether they then end it.
struct TripCount {
  Dim steps;
  const Fact* incoming;  // the condition that let this iteration run
  bool ends = false;

  bool reaches(const Fact& limit, bool is_exclusive) {
    const std::optional<Dim> count = count_of(limit);
    if (!count) return false;
    ends = ends || (is_exclusive && *count == steps);
    return *count == steps ||
           (!count->is_symbol && count->value >= (steps.is_symbol ? INT32_MAX : steps.value));
  }

  bool allows(const Fact& condition, bool is_first, int depth = 0) {
    if (&condition == incoming) return true;
    if (const Tensor& known = condition.constant; known.defined())
      return known.dtype() == DType::boolean && known.size() == 1 && known.item<bool>();
    if (condition.is("And")) {
      return depth < kMaxSearchDepth && allows(condition.input(0), is_first, depth + 1) &&
             allows(condition.input(1), is_first, depth + 1);
    }
    if (!condition.is("Less")) return false;
    const Fact& index = without_casts(condition.input(0));
    if (is_first) return count_of(index) == Dim{0} && reaches(condition.input(1), false);
    return (index.is_counter || is_increment(index)) &&
           reaches(condition.input(1), !index.is_counter);
  }
};

// A Scan's attribute that lists a number for each of `count` values. The default is zeros.
std::optional<std::vector<int64_t>> scan_attribute(const NodeProto& node, std::string_view name,
                                                   size_t count) {
  auto values = node.attribute_or(name, std::vector<int64_t>(count));
  return values && values->size() == count ? values : std::nullopt;
}

}  // namespace

std::unique_ptr<LoopBody> LoopBody::of(const NodeProto& node, Facts& outer) {
  const Subgraph graph = node.attribute_or("body", Subgraph()).value_or(nullptr);
  if (graph == nullptr || graph->inputs.size() != node.inputs.size()) return nullptr;
  auto body = std::make_unique<LoopBody>(node, *graph, outer);
  return body->bind() ? std::move(body) : nullptr;
}

LoopBody::LoopBody(const NodeProto& node, const GraphProto& graph, Facts& outer)
    : node_(node),
      graph_(graph),
      outer_(outer),
      nodes_(schedule(graph)),
      facts_(graph, nodes_, outer.opset(), &outer) {}

bool LoopBody::bind() {
  // A Loop's inputs start with the iteration and the condition, and its outputs with the condition.
  const bool is_scan = node_.op == "Scan";
  const size_t first_input = is_scan ? 0 : 2;
  const size_t first_output = is_scan ? 0 : 1;
  const int64_t others =
      is_scan ? node_.attribute_or<int64_t>("num_scan_inputs", 0).value_or(0) : 2;
  if (others < 1 || others > std::ssize(node_.inputs)) return false;
  const size_t carried = node_.inputs.size() - others;
  if (node_.outputs.size() < carried ||
      graph_.outputs.size() != first_output + node_.outputs.size())
    return false;
  results_.resize(node_.outputs.size());
  if (is_scan && !bind_scanned(carried)) return false;
  if (!is_scan) {
    Fact& iteration = facts_.define(graph_.inputs[0].name);
    iteration.shape.emplace();
    iteration.is_counter = true;
    facts_.define(graph_.inputs[1].name);
  }

  const Producers producers(nodes_);
  std::vector<Fact*> changing(carried);
  for (size_t i = 0; i < carried; ++i) {
    const std::string& name = graph_.inputs[first_input + i].name;
    const Fact& first = outer_[node_.inputs[first_input + i]];
    results_[i].first = results_[i].previous = &first;
    if (producers.without_identities(graph_.outputs[first_output + i].name) == name) {
      facts_.alias(name, first);
      continue;
    }
    // This shape holds for the first iteration. Code that relies on it checks that the body keeps
    // it.
    results_[i].previous = changing[i] = &facts_.define(name);
    changing[i]->shape = first.shape;
  }
  for (const NodeProto* node : nodes_) facts_.infer(*node);
  for (size_t i = 0; i < results_.size(); ++i) {
    Result& result = results_[i];
    result.next = &facts_[graph_.outputs[first_output + i].name];
    if (i < carried && changing[i] != nullptr)
      changing[i]->is_counter = !is_scan && result.first->elements == Dims{{0}} &&
                                is_increment(*result.next, result.previous) &&
                                result.next->shape == result.first->shape;
  }
  return true;
}

bool LoopBody::bind_scanned(size_t carried) {
  const size_t scanned = node_.inputs.size() - carried;
  const auto axes = scan_attribute(node_, "scan_input_axes", scanned);
  const auto directions = scan_attribute(node_, "scan_input_directions", scanned);
  const auto output_axes = scan_attribute(node_, "scan_output_axes", results_.size() - carried);
  const auto output_directions =
      scan_attribute(node_, "scan_output_directions", results_.size() - carried);
  if (!axes || !directions || !output_axes || !output_directions) return false;
  is_reverse_ = directions->front() != 0;
  for (size_t i = 0; i < scanned; ++i) {
    const Fact& sequence = outer_[node_.inputs[carried + i]];
    const int64_t axis = (*axes)[i] < 0 ? (*axes)[i] + 3 : (*axes)[i];
    if (sequence.rank() != 3 || axis < 0 || axis > 1 || ((*directions)[i] != 0) != is_reverse_)
      return false;
    Fact& step = facts_.define(graph_.inputs[carried + i].name);
    step.time_slice = TimeSlice{&sequence, static_cast<int>(axis)};
    step.shape = {sequence.dim(axis == 0 ? 1 : 0), sequence.dim(2)};
  }
  for (size_t i = carried; i < results_.size(); ++i) {
    results_[i].axis = (*output_axes)[i - carried];
    results_[i].is_reverse = (*output_directions)[i - carried] != 0;
  }
  return true;
}

bool LoopBody::visits_all(const TimeSlice& time_slice) const {
  if (time_slice.index || time_slice.sequence->scope != &outer_) return false;
  return node_.op == "Scan" || runs_for(time_slice.sequence->dim(time_slice.axis));
}

bool LoopBody::runs_for(Dim steps) const {
  TripCount count{steps, &facts_[graph_.inputs[1].name]};
  if (!node_.inputs[0].empty() && !count.reaches(outer_[node_.inputs[0]], true)) return false;
  // Without a condition input, the body's condition is ignored.
  if (!node_.inputs[1].empty() && !(count.allows(outer_[node_.inputs[1]], true) &&
                                    count.allows(facts_[graph_.outputs[0].name], false)))
    return false;
  return count.ends;
}

}  // namespace nestrnn::internal::onnx::recurrences
