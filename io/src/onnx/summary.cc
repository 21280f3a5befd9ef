#include <algorithm>
#include <cctype>

#include "core/internal/check.h"
#include "io/src/onnx/translate.h"
#include "nestrnn/nest/specs.h"

namespace nestrnn {

using namespace internal;
using namespace internal::onnx;

namespace {

// What is left of a name without the marks of before and after: "h" for h0, h_in and next_h.
std::string stem_of(std::string_view name) {
  std::string stem;
  for (const unsigned char letter : name) {
    if (std::isalnum(letter) != 0) stem += static_cast<char>(std::tolower(letter));
  }
  for (const std::string_view mark :
       {"input", "output", "initial", "final", "next", "prev", "new", "out", "in"}) {
    if (stem.starts_with(mark)) return stem.substr(mark.size());
    if (stem.ends_with(mark)) return stem.substr(0, stem.size() - mark.size());
  }
  if (stem.ends_with('0') || stem.ends_with('n')) stem.pop_back();
  return stem;
}

// By name first. By shape alone only where one output fits, and not for the first input or output,
// which nearly always hold the signal.
std::vector<StatePair> likely_state(const GraphProto& graph) {
  std::vector<StatePair> pairs;
  for (const bool by_name : {true, false}) {
    for (const ValueProto& input : graph.inputs) {
      const std::string stem = stem_of(input.name);
      const bool is_telling = std::ranges::any_of(stem, [](char letter) { return letter > '9'; });
      const auto fits = [&](const ValueProto& output) {
        const bool is_signal = &input == graph.inputs.data() || &output == graph.outputs.data();
        return (by_name ? is_telling && stem_of(output.name) == stem : !is_signal) &&
               is_compatible(input.spec, output.spec) &&
               std::ranges::count(pairs, output.name, &StatePair::output) == 0;
      };
      if (std::ranges::count(pairs, input.name, &StatePair::input) == 0 &&
          std::ranges::count_if(graph.outputs, fits) == 1)
        pairs.push_back({input.name, std::ranges::find_if(graph.outputs, fits)->name});
    }
  }
  return pairs;
}

std::string describe_node(const NodeProto& node) {
  std::string text = node.label();
  for (const auto& [name, value] : node.attributes) {
    if (name == "direction" && std::holds_alternative<std::string>(value))
      text += ", " + printable(std::get<std::string>(value));
    if (name == "hidden_size" && std::holds_alternative<int64_t>(value))
      text += fmt::format(", {} units", std::get<int64_t>(value));
  }
  return text;
}

}  // namespace

GraphSummary inspect_graph(const std::filesystem::path& path, const LoadOptions& options) {
  constexpr size_t kMostPortsToPair = 256;  // since the guess takes cubic time
  const ModelProto model =
      with_context(printable(path.string()), [&] { return read_model(path, options.limits); });
  const GraphProto& graph = model.graph;
  GraphSummary summary{.opset = model.opset,
                       .inputs = {graph.inputs.begin(), graph.inputs.end()},
                       .outputs = {graph.outputs.begin(), graph.outputs.end()},
                       .unsupported = unsupported_in(model, options.device)};
  for_each_node(graph, [&](const NodeProto& node) {
    if (node.is_recurrent()) summary.recurrent_nodes.push_back(describe_node(node));
  });
  if (std::max(graph.inputs.size(), graph.outputs.size()) <= kMostPortsToPair)
    summary.likely_state = likely_state(graph);
  return summary;
}

}  // namespace nestrnn
