#include "io/src/onnx/ports.h"

#include <algorithm>

#include "core/internal/check.h"
#include "core/internal/log.h"
#include "io/src/elements.h"
#include "io/src/onnx/loaded_graph.h"
#include "nestrnn/core/ops.h"
#include "nestrnn/nest/specs.h"

namespace nestrnn::internal::onnx {
namespace {

// What the pattern's * stands for in the name.
std::optional<std::string_view> match(std::string_view pattern, std::string_view name) {
  const size_t star = pattern.find('*');
  if (name.size() + 1 < pattern.size() || !name.starts_with(pattern.substr(0, star)) ||
      !name.ends_with(pattern.substr(star + 1)))
    return std::nullopt;
  return name.substr(star, name.size() + 1 - pattern.size());
}

std::vector<StatePair> matches_of(const StatePair& pattern, const std::vector<std::string>& inputs,
                                  const std::vector<ValueProto>& outputs) {
  const std::string text = printable(pattern.input + "=" + pattern.output);
  require(
      std::ranges::count(pattern.input, '*') == 1 && std::ranges::count(pattern.output, '*') == 1,
      "the state pattern {}: expected one * on each side", text);
  std::map<std::string_view, const ValueProto*> by_part;
  for (const ValueProto& output : outputs) {
    if (const auto part = match(pattern.output, output.name)) by_part[*part] = &output;
  }
  std::vector<StatePair> pairs;
  for (const std::string& input : inputs) {
    if (const auto part = match(pattern.input, input); part && by_part.contains(*part))
      pairs.push_back({input, by_part[*part]->name});
  }
  require(!pairs.empty(), "the state pattern {} matches no input and output", text);
  return pairs;
}

}  // namespace

size_t input_named(const GraphProto& graph, const std::string& name) {
  const auto found = std::ranges::find(graph.inputs, name, &ValueProto::name);
  if (found != graph.inputs.end()) return found - graph.inputs.begin();
  return port_named({graph.inputs.begin(), graph.inputs.end()}, name, "input");
}

Tensor drop_default(ModelProto& model, const std::string& name) {
  const auto found = std::ranges::find(model.optional_inputs, name, &ValueProto::name);
  if (found == model.optional_inputs.end()) return {};
  model.graph.inputs.push_back(*found);
  std::erase_if(model.optional_inputs, [&](const ValueProto& port) { return port.name == name; });
  return model.graph.initializers.extract(name).mapped();
}

namespace {

// A copy in the port's dtype. Whole numbers will do for integers, even as floats.
Tensor converted_for(const TensorSpec& spec, Tensor value) {
  const Tensor given = value;
  if (is_floating(value.dtype()) && is_integer(spec.dtype())) {
    const Tensor real = cast(value, DType::float64);
    if (!reduce_all(less(abs(real), 0x1p63)).item<bool>() ||
        !reduce_all(equal(cast(cast(real, DType::int64), DType::float64), real)).item<bool>())
      fail(ErrorCode::type_mismatch, "expected whole numbers for {}, got others", spec.dtype());
    value = cast(real, DType::int64);
  }
  require(spec.accepts(cast(value, spec.dtype())), "expected {}, got {}", spec, given);
  try {
    return convert_to_signature(spec, value).leaf().clone();
  } catch (const Error& error) {
    if (error.code() != ErrorCode::type_mismatch) throw;
    fail(error.code(), "expected values that {} can hold, got others, as {}", spec.dtype(), given);
  }
}

}  // namespace

Tensor bind_input(ModelProto& model, const std::string& name, Tensor value) {
  drop_default(model, name);
  GraphProto& graph = model.graph;
  const size_t index = input_named(graph, name);
  const TensorSpec& spec = graph.inputs[index].spec;
  with_context(printable(name), [&] {
    // A number may stand for a tensor of one element.
    while (spec.has_rank() && value.size() == 1 && value.rank() < spec.shape().rank())
      value = expand_dims(value, 0);
    graph.initializers[name] = converted_for(spec, value.to(Device::cpu()));
  });
  graph.inputs.erase(graph.inputs.begin() + static_cast<int64_t>(index));
  return graph.initializers[name];
}

std::vector<StatePair> expand_patterns(const ModelProto& model, std::span<const StatePair> pairs) {
  std::vector<std::string> inputs;
  for (const auto* ports : {&model.graph.inputs, &model.optional_inputs}) {
    for (const ValueProto& port : *ports) inputs.push_back(port.name);
  }
  std::vector<StatePair> all;
  for (const StatePair& pair : pairs) {
    if (pair.input.find('*') == std::string::npos || std::ranges::count(inputs, pair.input) > 0) {
      all.push_back(pair);
      continue;
    }
    for (const StatePair& found : matches_of(pair, inputs, model.graph.outputs)) {
      if (std::ranges::count(pairs, found.input, &StatePair::input) == 0) all.push_back(found);
    }
  }
  return all;
}

Arrays take_state_defaults(ModelProto& model, std::span<const StatePair> pairs) {
  Arrays defaults;
  for (const StatePair& pair : pairs) {
    const Tensor value = drop_default(model, pair.input);
    if (!value.defined()) continue;
    if (const TensorSpec& spec = model.graph.inputs.back().spec; !spec.accepts(value)) {
      fail(ErrorCode::bad_file, "the input {} is {}, and its default is {}", printable(pair.input),
           spec, value);
    }
    defaults[pair.input] = value;
  }
  return defaults;
}

void check_pairs(const GraphProto& graph, std::span<const StatePair> pairs) {
  const std::vector<GraphPort> outputs(graph.outputs.begin(), graph.outputs.end());
  std::set<std::string_view> seen;
  std::map<std::string_view, std::string_view> fed;  // by each output
  for (const auto& [input, output] : pairs) {
    const TensorSpec& in = graph.inputs[input_named(graph, input)].spec;
    const TensorSpec& out = outputs[port_named(outputs, output, "output")].spec;
    require(seen.insert(input).second, "the state input {} is named twice", printable(input));
    require(is_compatible(in, out), "the output {} is {}, and can't feed {}, which is {}",
            printable(output), out, printable(input), in);
    if (const auto [first, is_new] = fed.emplace(output, input); !is_new) {
      log_message(LogLevel::warning, "the output {} is used twice: it feeds both {} and {}",
                  printable(output), printable(first->second), printable(input));
    }
  }
}

std::map<std::string, int> checked_time_axes(const GraphProto& graph, const LoadOptions& options) {
  require(options.time_axes.empty() || options.carry_state || options.auto_state,
          "time_axes (--time-axis) needs carry_state (--carry-state) or auto_state (--auto-state)");
  std::map<std::string, int> axes;
  for (const auto& [name, axis] : options.time_axes) {
    const TensorSpec& spec = graph.inputs[input_named(graph, name)].spec;
    const int rank = spec.has_rank() ? spec.shape().rank() : 0;
    require(axis >= -rank && axis < rank, "the time axis (--time-axis) of {}: {} has no axis {}",
            printable(name), spec, axis);
    axes[name] = axis < 0 ? axis + rank : axis;
  }
  return axes;
}

}  // namespace nestrnn::internal::onnx
