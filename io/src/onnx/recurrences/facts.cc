#include "io/src/onnx/recurrences/facts.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "io/src/onnx/node.h"
#include "io/src/onnx/node_writer.h"
#include "io/src/onnx/schedule.h"
#include "nestrnn/core/ops.h"

namespace nestrnn::internal::onnx::recurrences {
namespace {

const Fact& empty_fact() {
  static const Fact fact;
  return fact;
}

void set_constant(Fact& fact, const Tensor& tensor) {
  fact.constant = tensor;
  fact.shape.emplace();
  for (const int64_t size : tensor.shape()) fact.shape->push_back({size});
  if (!is_integer(tensor.dtype()) || tensor.rank() > 1 || tensor.size() > kMaxRank) return;
  fact.elements.emplace();
  for (const int64_t element : integers_in(tensor)) fact.elements->push_back({element});
}

// Weights pass only through ops that give views, so folding is cheap however often they repeat.
bool is_cheap_to_fold(const Fact& value) {
  for (const std::string_view op :
       {"Constant", "Reshape", "Slice", "Split", "Squeeze", "Transpose", "Unsqueeze"}) {
    if (value.is(op)) return true;
  }
  return (value.is("Cast") || value.is("Less") || value.is("And")) &&
         std::ranges::all_of(value.inputs,
                             [](const Fact* x) { return x->constant.size() <= kMaxRank; });
}

bool gives_zeros(const Fact& value) {
  if (value.is("Expand")) return value.input(0).scalar() == 0.0F;
  if (!value.is("ConstantOfShape")) return false;
  const std::optional<Tensor> fill = value.node->attribute_or("value", zeros({1}));
  return fill && Fact{.constant = *fill}.scalar() == 0.0F;
}

}  // namespace

const Fact& Fact::input(size_t i) const { return i < inputs.size() ? *inputs[i] : empty_fact(); }

std::optional<float> Fact::scalar() const {
  if (!constant.defined() || constant.dtype() != DType::float32 || constant.size() != 1)
    return std::nullopt;
  return constant.item<float>();
}

int64_t Fact::attribute(std::string_view attribute, int64_t otherwise) const {
  return integer_attribute(*node, attribute, otherwise);
}

int Fact::axis() const {
  const int64_t given = attribute("axis", 0);
  const int count = input(0).rank();
  return given < -count || given >= count ? -1 : checked_axis(given, count);
}

std::optional<std::vector<int64_t>> Fact::setting(std::string_view attribute, size_t index) const {
  if (index >= node->inputs.size() || node->inputs[index].empty())
    return node->attribute_or(attribute, std::vector<int64_t>());
  const std::optional<Dims>& given = input(index).elements;
  if (!given || node->attributes.contains(attribute)) return std::nullopt;
  std::vector<int64_t> values;
  for (const Dim element : *given) {
    if (element.is_symbol) return std::nullopt;
    values.push_back(element.value);
  }
  return values;
}

Facts::Facts(const GraphProto& graph, std::span<const NodeProto* const> nodes, int64_t opset,
             Facts* outer)
    : outer_(outer), opset_(opset) {
  for (const auto& [name, tensor] : graph.initializers) set_constant(define(name), tensor);
  for (const ValueProto& output : graph.outputs) read_.insert(output.name);
  for (const NodeProto* node : nodes) {
    for (const std::string_view name : names_read(*node)) read_.insert(name);
    if (node->op == "Squeeze" && !node->inputs.empty()) squeezes_[node->inputs[0]] = node;
  }
}

void Facts::define_inputs(const GraphProto& graph) {
  std::unordered_map<std::string_view, Dim> named;
  for (const ValueProto& input : graph.inputs) {
    Fact& fact = define(input.name);
    if (!input.spec.has_rank()) continue;
    fact.shape.emplace();
    for (size_t axis = 0; const int64_t size : input.spec.shape()) {
      Dim dim = size == kUnknown ? new_symbol() : Dim{size};
      if (dim.is_symbol && axis < input.axis_names.size() && !input.axis_names[axis].empty())
        dim = named.try_emplace(input.axis_names[axis], dim).first->second;
      fact.shape->push_back(dim);
      ++axis;
    }
  }
}

Fact& Facts::define(std::string_view name) {
  Fact& fact = facts_.emplace_back(Fact{name, this});
  if (!name.empty()) alias(name, fact);
  return fact;
}

const Fact& Facts::operator[](std::string_view name) const {
  if (const auto found = by_name_.find(name); found != by_name_.end()) return *found->second;
  return outer_ != nullptr ? (*outer_)[name] : empty_fact();
}

void Facts::infer(const NodeProto& node) {
  if (node.outputs.empty()) return;
  std::vector<const Fact*>& inputs = inputs_.emplace_back();
  for (const std::string& name : node.inputs) inputs.push_back(&(*this)[name]);
  if (node.op == "Identity" && inputs.size() == 1 && !node.outputs[0].empty()) {
    alias(node.outputs[0], *inputs[0]);
    return;
  }
  std::vector<Fact*> outputs;
  for (const std::string& name : node.outputs) {
    Fact& fact = define(name);
    fact.node = &node;
    fact.inputs = inputs;
    fact.output = outputs.size();
    outputs.push_back(&fact);
  }
  try {
    if (fold(outputs)) return;
    if (node.op == "Split") {
      infer_split(outputs);
      return;
    }
    Fact& first = *outputs[0];
    first.shape = infer_shape(first, *this);
    if (!first.shape) return;
    const auto is_negative = [](Dim dim) { return dim.value < 0; };
    require(first.rank() <= kMaxRank && std::ranges::none_of(*first.shape, is_negative),
            "no tensor has that shape");
    if (first.rank() <= 1) first.elements = infer_elements(first);
    if (first.elements && std::ssize(*first.elements) != (first.rank() == 0 ? 1 : first.width()))
      first.elements.reset();
    first.is_zero = gives_zeros(first);
  } catch (const Error&) {
    // Nothing is known of a faulty node's results. Translating or running it reports the fault.
    for (Fact* output : outputs) *output = Fact{output->name, this};
  }
}

bool Facts::fold(std::span<Fact* const> outputs) const {
  const Fact& first = *outputs[0];
  const auto is_constant = [](const Fact* x) { return x->constant.defined(); };
  if (!std::ranges::all_of(first.inputs, is_constant) || !is_cheap_to_fold(first)) return false;
  const Operator& op = *find_operator(first.node->op);
  if (first.inputs.size() < op.inputs) return false;
  BoundNode step{};
  step.data_inputs = op.data_inputs;
  for (const Fact* input : first.inputs) step.inputs.push_back({{input->constant}});
  step.outputs.resize(outputs.size());
  std::iota(step.outputs.begin(), step.outputs.end(), 0);
  SharedWeights weights;
  Node node(*first.node, step.inputs, opset_, {}, weights, {});
  Frame frame{std::vector<Value>(outputs.size())};
  Call call(step, frame);
  if (Tensor result = op.make(node)(call); result.defined()) call.set(0, {result});
  for (Fact* output : outputs) {
    const Tensor& result = frame.slots[output->output].tensor;
    if (result.defined()) set_constant(*output, result);
  }
  return true;
}

void Facts::infer_split(std::span<Fact* const> parts) {
  const Fact& whole = parts[0]->input(0);
  const int axis = parts[0]->axis();
  if (axis < 0) return;
  const Dim size = whole.dim(axis);
  const int64_t count = std::ssize(parts);

  // A Squeeze of that axis fails unless the part has size 1.
  const auto is_squeezed = [&](const Fact* part) {
    const auto found = squeezes_.find(part->name);
    if (found == squeezes_.end()) return false;
    const NodeProto& squeeze = *found->second;
    const std::array<const Fact*, 2> inputs{part, &(*this)[squeeze.inputs.back()]};
    return Fact{.node = &squeeze, .inputs = inputs}.setting("axes", 1) ==
           std::vector<int64_t>{axis};
  };
  std::vector<int64_t> sizes;
  if (const Tensor& given = parts[0]->input(1).constant; given.defined()) {
    for (const int64_t part : integers_in(given)) sizes.push_back(part);
  } else if (const auto listed = parts[0]->setting("split", 1); listed && !listed->empty()) {
    sizes = *listed;
  } else if (listed && !size.is_symbol && size.value % count == 0) {
    sizes.assign(count, size.value / count);
  } else if (std::ranges::all_of(parts, is_squeezed)) {
    sizes.assign(count, 1);
  }
  if (sizes.size() != parts.size()) return;

  const bool unstacks = std::ranges::count(sizes, 1) == count;
  int64_t begin = 0;
  for (Fact* part : parts) {
    const int64_t length = sizes[part->output];
    require(length >= 0 && length <= (size.is_symbol ? INT32_MAX : size.value - begin),
            "the parts don't fit");
    part->shape.emplace(whole.dims())[axis] = {length};
    part->time_slice = {&whole, axis, begin, unstacks ? count : 0};
    begin += length;
  }
  require(size.is_symbol || begin == size.value, "the parts don't fit");
}

}  // namespace nestrnn::internal::onnx::recurrences
