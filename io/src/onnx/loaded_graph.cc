#include "io/src/onnx/loaded_graph.h"

#include <algorithm>

#include "core/internal/backend.h"
#include "io/internal/digest.h"
#include "io/src/elements.h"
#include "io/src/names.h"
#include "io/src/onnx/carry_state.h"
#include "io/src/onnx/context.h"
#include "io/src/onnx/find_state.h"
#include "io/src/onnx/fuse.h"
#include "io/src/onnx/fuse_recurrences.h"
#include "io/src/onnx/ports.h"
#include "io/src/onnx/support.h"
#include "nestrnn/core/layout.h"
#include "nestrnn/nest/specs.h"

namespace nestrnn::internal::onnx {
namespace {

void refuse_options_for_weights(const LoadOptions& options) {
  require(options.weights == WeightSource::pytorch && options.prefix.empty() &&
              options.activation == Activation::tanh() && !options.gate_activation &&
              options.embedding.empty() && options.head.empty() && options.directions.empty(),
          "a source, prefix, activation, embedding, head or list of directions is for files of "
          "weights; an ONNX graph has its own");
}

// Stored streams hold the fingerprint, so an option is hashed only when it is set.
std::string fingerprint_of(Digest digest, const std::vector<StatePair>& state,
                           const LoadOptions& options, bool is_carrying) {
  std::map<std::string, std::string> in_order;
  for (const auto& [input, output] : state) in_order[input] = output;
  for (const auto& [input, output] : in_order) digest.add(input).add(output);
  for (const auto& [input, axis] : options.time_axes) {
    if (is_carrying) digest.add("time axis").add(input).add(std::to_string(axis));
  }
  for (const auto& [input, size] : options.context)
    digest.add("context").add(input).add(std::to_string(size));
  for (const auto& [input, shape] : options.state_shapes)
    digest.add("state shape").add(input).add(to_string(shape));
  return digest.text();
}

std::string describe_graph(const ModelProto& model) {
  std::map<std::string_view, int64_t> counts;
  int64_t nodes = 0;
  for_each_node(model.graph, [&](const NodeProto& node) {
    ++nodes;
    if (node.is_recurrent()) ++counts[node.op];
  });
  std::string text = fmt::format("ONNX graph, {} node{}", nodes, nodes == 1 ? "" : "s");
  for (const auto& [op, count] : counts) text += fmt::format(", {} {}", count, op);
  return text;
}

}  // namespace

size_t port_named(const std::vector<GraphPort>& ports, const std::string& name,
                  std::string_view kind) {
  const auto found = std::ranges::find(ports, name, &GraphPort::name);
  if (found == ports.end()) {
    std::vector<std::string> names(ports.size());
    std::ranges::transform(ports, names.begin(), &GraphPort::name);
    fail(ErrorCode::invalid_argument, "the graph has no {} named {}; it has {}", kind,
         printable(name), list_names(names));
  }
  return found - ports.begin();
}

LoadedGraph::LoadedGraph(const FileOrBytes& source, const LoadOptions& given) {
  refuse_options_for_weights(given);
  check_precision(given.precision, given.device);
  const LoadBudget budget(given.limits);
  ModelProto model = read_model(source, given.limits);
  metadata = std::exchange(model.metadata, {});
  Arrays bound;
  for (const auto& [name, value] : given.bound_inputs) bound[name] = bind_input(model, name, value);
  LoadOptions options = given;
  options.time_axes = checked_time_axes(model.graph, given);
  description = describe_graph(model);
  warn_of_differences(model.graph);
  // Fusing bakes in the weights, which an optional input may replace. The time rules need a masked
  // loop in its unfused form.
  const bool may_carry = options.carry_state || options.auto_state;
  if (model.optional_inputs.empty() || options.carry_state)
    fuse_recurrences(model, options.limits, !may_carry && options.device.is_cpu());
  const bool is_carrying = add_state(model, options);

  const size_t added = options.context.size() + carried;
  const Target target{options.device, options.precision,
                      state.empty() && added == 0 && !is_carrying, options.keep_originals, true};
  optional_inputs.assign(model.optional_inputs.begin(), model.optional_inputs.end());
  // The time rules assume the optional inputs' defaults, so their result holds for no other values.
  if (!optional_inputs.empty() && !is_carrying) original_ = Original{model, target, options.limits};
  compile(model, target, options.limits);
  for (size_t i = added; i > 0; --i) {
    const std::string& name = inputs[inputs.size() - i].name;
    outputs[outputs.size() - i].name = name;
    state.push_back({name, name});
  }
  fix_state_shapes(options.state_shapes);

  Digest digest;
  digest.add(model.digest).add(is_carrying ? "carried" : "");
  for (const auto& [name, value] : bound) digest.add(name).add(value);
  // Of the carried state, hash only the recurrent nodes' h and c, so that stored streams stay valid
  // when a later version adds other leaves.
  std::vector<StatePair> pairs(state.begin(), state.end() - static_cast<int64_t>(carried));
  for (const StatePair& pair : std::span(state).last(carried)) {
    if (pair.input.ends_with("/h") || pair.input.ends_with("/c")) pairs.push_back(pair);
  }
  fingerprint = fingerprint_of(digest, pairs, options, is_carrying);
  Deadline::check();  // the searches for state give up silently when time runs out
}

// Settles the pairs among the file's own ports, and gives the graph ports for context and then for
// hidden state. Returns whether the time rules were applied.
bool LoadedGraph::add_state(ModelProto& model, const LoadOptions& options) {
  state = expand_patterns(model, options.state);
  // Skip the search if anything is unsupported, so that translation reports that error instead.
  const bool searches = options.auto_state && unsupported_in(model).empty();
  if (searches) {
    const FoundState found = find_state(model, state, options.context);
    require(found.ambiguities.empty(),
            "its state pairs are ambiguous: {}. Name these with state (--state IN=OUT); or if they "
            "are not state, use state and carry_state (--carry-state) in the place of auto_state",
            list_ambiguities(found));
    state.insert(state.end(), found.pairs.begin(), found.pairs.end());
  }
  initial_state = take_state_defaults(model, state);
  check_pairs(model.graph, state);
  check_context(model.graph, state, options.context);

  bool is_carrying = options.carry_state || (searches && state.empty() && options.context.empty());
  if (!is_carrying) {
    std::vector<std::string> hidden = hidden_recurrences(model, state, options.limits);
    is_carrying = searches && !hidden.empty();
    if (hidden.empty() && options.context.empty()) {
      // A window that looks ahead may be meant for chunks that hold their own context.
      HiddenWindows windows = hidden_windows(model, state, options.limits);
      is_carrying = searches && windows.is_causal && !windows.labels.empty();
      hidden = std::move(windows.labels);
    }
    for (size_t i = 0; !is_carrying && i < hidden.size(); ++i) {
      uncarried.push_back(
          hidden[i] +
          " starts afresh in every call; carry_state (--carry-state) carries its state");
    }
  }
  if (is_carrying) {
    Carried result = carry_state(model, state, options);
    carried = result.count;
    initial_state.merge(result.initial_state);
    row_shapes = std::move(result.shapes);
    timing = std::move(result.timing);
  }
  for (const auto& [input, size] : options.context)
    add_context(model, input, size, timing, carried);
  return is_carrying;
}

void LoadedGraph::compile(ModelProto& model, Target target, const Limits& limits) {
  fuse(model.graph);
  translation = translate(model, target, limits);
  inputs.assign(model.graph.inputs.begin(), model.graph.inputs.end());
  outputs.assign(model.graph.outputs.begin(), model.graph.outputs.end());
  for (const ValueProto& input : model.graph.inputs) {
    declared.push_back(input.spec);
    axis_names.push_back(input.axis_names);
  }

  plans_.emplace(as_function(), std::vector<TensorSpec>(), description,
                 graph::PlanOptions{.device = target.device, .limits = translation.limits});
}

void LoadedGraph::fix_state_shapes(const std::map<std::string, Shape>& shapes) {
  for (const auto& [name, shape] : shapes) {
    TensorSpec& spec = inputs[port_named(inputs, name, "input")].spec;
    require(std::ranges::count(state, name, &StatePair::input) > 0,
            "{} has a state shape (--state-shape), but is no state input", printable(name));
    require(std::ranges::all_of(shape, [](int64_t size) { return size >= 0; }) &&
                is_compatible(spec, TensorSpec(shape, spec.dtype())),
            "the state shape (--state-shape) of {}: expected sizes that fit {}, got {}",
            printable(name), spec, to_string(shape));
    spec = TensorSpec(shape, spec.dtype());
  }
  for (GraphPort& input : inputs) {
    const auto found = initial_state.find(input.name);
    if (found == initial_state.end()) continue;
    Tensor& first = found->second;
    if (shapes.contains(input.name)) {
      first = with_context("the first value of " + printable(input.name),
                           [&] { return broadcast_to(first, input.spec.shape()).contiguous(); });
    } else if (input.spec.has_rank() && input.spec.accepts(first)) {
      // An initial value can be broadcast along a dynamic axis only where it has size 1.
      Shape shape = input.spec.shape();
      for (int axis = 0; axis < shape.rank(); ++axis) {
        if (first.shape(axis) != 1) shape[axis] = first.shape(axis);
      }
      input.spec = TensorSpec(shape, input.spec.dtype());
    }
  }
}

}  // namespace nestrnn::internal::onnx
