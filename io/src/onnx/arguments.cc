#include "io/src/onnx/arguments.h"

#include <algorithm>

#include "core/internal/check.h"
#include "io/src/elements.h"
#include "nestrnn/core/ops.h"

namespace nestrnn::internal::onnx {
namespace {

// The size that the given inputs have on a dynamic axis called `name`, or on any dynamic axis if
// `name` is empty.
std::optional<int64_t> dynamic_size(const LoadedGraph& graph, const Arrays& given,
                                    std::string_view name) {
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    const TensorSpec& spec = graph.declared[i];
    const auto found = given.find(graph.inputs[i].name);
    if (found == given.end() || !spec.has_rank() || !spec.accepts(found->second)) continue;
    for (int axis = 0; axis < spec.shape().rank(); ++axis) {
      if (spec.shape()[axis] == kUnknown && (name.empty() || graph.axis_names[i][axis] == name))
        return found->second.shape(axis);
    }
  }
  return std::nullopt;
}

Shape initial_shape(const LoadedGraph& graph, size_t input, const Arrays& given) {
  Shape shape = graph.inputs[input].spec.shape();
  const TensorSpec& declared = graph.declared[input];
  for (int axis = 0; declared.has_rank() && axis < shape.rank(); ++axis) {
    if (declared.shape()[axis] != kUnknown) continue;
    const std::string& name = graph.axis_names[input][axis];
    if (shape[axis] == kUnknown) {
      shape[axis] =
          dynamic_size(graph, given, name).value_or(dynamic_size(graph, given, "").value_or(1));
    } else if (shape[axis] == 1 && !name.empty()) {
      // A state shape is that of one stream, and a call may hold a batch.
      shape[axis] = dynamic_size(graph, given, name).value_or(1);
    }
  }
  return shape;
}

// None unless the input is state whose initial value is known.
Tensor initial_value(const LoadedGraph& graph, size_t input, const Arrays& given) {
  const auto& [name, spec] = graph.inputs[input];
  const Device device = graph.translation.device;
  if (const auto first = graph.initial_state.find(name); first != graph.initial_state.end()) {
    Tensor value = first->second.to(device);
    if (!spec.has_rank()) return value;
    return broadcast_to(value, initial_shape(graph, input, given)).contiguous();
  }
  if (std::ranges::count(graph.state, name, &StatePair::input) == 0 || !spec.has_rank()) return {};
  return zeros(initial_shape(graph, input, given), spec.dtype(), device);
}

[[noreturn]] void refuse_missing(const std::vector<const GraphPort*>& missing) {
  std::string others;
  for (const GraphPort* port : std::span(missing).subspan(1)) {
    if (others.empty())
      others = missing.size() == 2 ? "; so is" : "; so are";
    else
      others += ',';
    others += fmt::format(" {} ({})", printable(port->name), port->spec);
  }
  fail(ErrorCode::invalid_argument,
       "the input {} is missing: expected {}{}. State may be left out once --state IN=OUT or "
       "--auto-state names it, and --bind IN=NUMBER fixes a constant",
       printable(missing[0]->name), missing[0]->spec, others);
}

// read_arrays widens small integers to int32, so accept int32 for them if the values fit. Empty if
// no input needs a cast.
std::optional<Arrays> narrowed(const LoadedGraph& graph, const Arrays& given) {
  std::optional<Arrays> result;
  for (const GraphPort& port : graph.inputs) {
    const auto found = is_small_integer(port.spec.dtype()) ? given.find(port.name) : given.end();
    if (found == given.end() || !TensorSpec::any_rank(DType::int32).accepts(found->second))
      continue;
    const Tensor small = cast(found->second, port.spec.dtype());
    require(reduce_all(equal(cast(small, DType::int32), found->second)).item<bool>(),
            "input {}: a value does not fit in {}", printable(port.name), small.dtype());
    if (!result) result = given;
    (*result)[port.name] = small;
  }
  return result;
}

}  // namespace

void append_arguments(const LoadedGraph& graph, const Arrays& given, Tensors& values) {
  if (const std::optional<Arrays> small = narrowed(graph, given))
    return append_arguments(graph, *small, values);
  std::vector<const GraphPort*> missing;
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    if (const auto found = given.find(graph.inputs[i].name); found != given.end()) {
      values.emplace_back(found->second);
    } else if (graph.is_carried(i)) {
      values.emplace_back();
    } else {
      Tensor start = initial_value(graph, i, given);
      if (!start.defined()) missing.push_back(&graph.inputs[i]);
      values.emplace_back(std::move(start));
    }
  }
  if (!missing.empty()) refuse_missing(missing);
}

}  // namespace nestrnn::internal::onnx
