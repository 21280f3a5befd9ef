#include "io/src/onnx/node.h"

#include <algorithm>
#include <array>

#include "core/internal/dispatch.h"

namespace nestrnn::internal::onnx {

Integers integers_in(const Tensor& x) {
  require(x.defined() && is_integer(x.dtype()), "expected integers, got {}", x);
  const Tensor host = x.to(Device::cpu()).contiguous();
  Integers values;
  visit_integer(host.dtype(), [&]<class T>(T) { values.append(host.data<T>()); });
  return values;
}

int64_t only_integer(const Tensor& x) {
  require(x.defined() && x.size() == 1, "expected one integer, got {}", x);
  return integers_in(x)[0];
}

void Body::check(size_t input_count, size_t output_count) const {
  require(graph->inputs.size() == input_count && outputs.size() == output_count,
          "expected a subgraph with {} inputs and {} outputs, got {} and {}", input_count,
          output_count, graph->inputs.size(), outputs.size());
}

bool Node::knows(std::initializer_list<size_t> inputs) const {
  return std::ranges::all_of(inputs,
                             [&](size_t i) { return !has_input(i) || constant(i).defined(); });
}

std::vector<int64_t> Node::integers(std::string_view name) {
  return find<std::vector<int64_t>>(name).value_or(std::vector<int64_t>());
}

std::string_view Node::choice(std::string_view name,
                              std::initializer_list<std::string_view> words) {
  const std::string given = find<std::string>(name).value_or(std::string(*words.begin()));
  const auto* found = std::ranges::find(words, given);
  if (found == words.end())
    fail(ErrorCode::unsupported, "{} = '{}' is not supported", name, printable(given));
  return *found;
}

Setting Node::setting(std::string_view name, size_t input) {
  Setting result{std::nullopt, input};
  if (const auto values = find<std::vector<int64_t>>(name)) {
    require(!has_input(input), "{} is given both as an attribute and as an input", name);
    result.known.emplace().append(*values);
  } else if (constant(input).defined()) {
    result.known = integers_in(constant(input));
  }
  return result;
}

Setting Node::required_setting(std::string_view name, size_t input) {
  Setting result = setting(name, input);
  require(result.known || has_input(input), "{} is missing", name);
  return result;
}

Body Node::body(std::string_view name) {
  const auto graph = required<Subgraph>(name);
  Body result{std::make_shared<BoundGraph>(translate_(*graph)), {}};
  for (const ValueProto& output : graph->outputs) result.outputs.push_back(output.spec);
  return result;
}

void Node::refuse_unused_attributes() const {
  for (const auto& attribute : proto_.attributes) {
    if (!used_.contains(attribute.first))
      fail(ErrorCode::unsupported, "the attribute {} is not supported", printable(attribute.first));
  }
}

std::span<const Family> operator_families() {
  static constexpr auto kFamilies = std::to_array<Family>({
      {"recurrent", recurrent_operators},
      {"other scans", scan_operators},
      {"control", control_operators},
      {"convolution", convolution_operators},
      {"pools", pooling_operators},
      {"products", dense_operators},
      {"attention", attention_operators},
      {"normalisation", normalization_operators},
      {"activations", activation_operators},
      {"arithmetic", arithmetic_operators},
      {"logic and bits", logic_operators},
      {"reductions", reduction_operators},
      {"signals", signal_operators},
      {"resizing", resize_operators},
      {"casts", cast_operators},
      {"quantisation", quantized_operators},
      {"shapes", shape_operators},
      {"cutting and joining", slicing_operators},
      {"indices", indexing_operators},
      {"rearranging", rearranging_operators},
      {"sizes that depend on the data", selection_operators},
      {"sequences and optionals", sequence_operators},
  });
  return kFamilies;
}

const Operator* find_operator(std::string_view name) {
  const auto find_in = [&](std::span<const Operator> family) {
    const auto found = std::ranges::find(family, name, &Operator::name);
    return found != family.end() ? &*found : nullptr;
  };
  for (const Family& family : operator_families()) {
    if (const Operator* op = find_in(family.operators())) return op;
  }
  return find_in(time_operators());
}

}  // namespace nestrnn::internal::onnx
