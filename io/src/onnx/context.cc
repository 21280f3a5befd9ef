#include "io/src/onnx/context.h"

#include <algorithm>
#include <limits>

#include "core/internal/check.h"
#include "io/src/elements.h"
#include "io/src/onnx/node_writer.h"
#include "io/src/onnx/ports.h"
#include "io/src/onnx/schedule.h"
#include "nestrnn/core/creation.h"

namespace nestrnn::internal::onnx {
namespace {

void redirect_reads(GraphProto& graph, const std::string& from, const std::string& to) {
  for (ValueProto& output : graph.outputs) {
    if (output.name == from) output.name = to;
  }
  for (NodeProto& node : graph.nodes) replace_reads(node, from, to);
}

// A Slice for the last `size` values along the axis. Its settings are inputs from opset 10 on.
NodeProto take_last(ModelProto& model, const std::string& from, const std::string& to, int axis,
                    int64_t size) {
  NodeProto node{"Slice", to, {from}, {to}, {}};
  for (const auto& [setting, value] : {std::pair<const char*, int64_t>{"starts", -size},
                                       {"ends", std::numeric_limits<int64_t>::max()},
                                       {"axes", axis}}) {
    if (model.opset < 10) {
      node.attributes[setting] = std::vector{value};
    } else {
      node.inputs.push_back(to + "/" + setting);
      model.graph.initializers[node.inputs.back()] = Tensor::of<int64_t>(std::vector{value}, {1});
    }
  }
  return node;
}

void set_last_size(ValueProto& port, int64_t size) {
  Shape shape = port.spec.shape();
  shape[-1] = size;
  port.spec = TensorSpec(shape, port.spec.dtype());
}

}  // namespace

void check_context(const GraphProto& graph, std::span<const StatePair> pairs,
                   const std::map<std::string, int64_t>& context) {
  for (const auto& entry : context) {
    const std::string& name = entry.first;
    const int64_t size = entry.second;
    with_context("the context (--context) of " + printable(name), [&] {
      const TensorSpec& spec = graph.inputs[input_named(graph, name)].spec;
      require(size > 0, "expected a positive size, got {}", size);
      require(std::ranges::count(pairs, name, &StatePair::input) == 0, "that input is state");
      require(std::ranges::count(graph.outputs, name, &ValueProto::name) == 0,
              "that input is an output too");
      require(spec.has_rank() && spec.shape().rank() > 0, "{} has no last axis", spec);
      require(spec.shape()[-1] == kUnknown || spec.shape()[-1] > size,
              "{} values leave no room for new ones in {}", size, spec);
    });
  }
}

void add_context(ModelProto& model, const std::string& name, int64_t size, const Timing& timing,
                 size_t carried) {
  GraphProto& graph = model.graph;
  ValueProto& input = graph.inputs[input_named(graph, name)];
  const int last = input.spec.shape().rank() - 1;
  const auto time = timing.inputs.find(name);
  require(
      time == timing.inputs.end() || time->second != last,
      "the context (--context) of {}: its last axis is streamed as time, so carried state holds "
      "its past already",
      printable(name));

  // Name the axes, so that an omitted context takes its dynamic dimensions from its own input.
  const std::string state = "state/context/" + name;
  input.axis_names.resize(last + 1);
  for (int axis = 0; axis < last; ++axis) {
    if (input.axis_names[axis].empty()) input.axis_names[axis] = fmt::format("{}/{}", state, axis);
  }
  ValueProto port = input;
  port.name = state;
  set_last_size(port, size);
  if (const int64_t whole = input.spec.shape()[last]; whole != kUnknown)
    set_last_size(input, whole - size);
  graph.inputs.insert(graph.inputs.end() - static_cast<int64_t>(carried), port);

  const std::string joined = state + "/joined";
  redirect_reads(graph, name, joined);
  port.name = state + "/next";
  graph.outputs.insert(graph.outputs.end() - static_cast<int64_t>(carried), port);
  graph.nodes.insert(
      graph.nodes.begin(),
      {NodeProto{"Concat", joined, {state, name}, {joined}, {{"axis", int64_t{last}}}},
       take_last(model, joined, port.name, last, size)});
}

}  // namespace nestrnn::internal::onnx
