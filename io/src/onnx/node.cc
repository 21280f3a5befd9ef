#include "io/src/onnx/node.h"

#include <algorithm>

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

const Operator* find_operator(std::string_view name) {
  for (const std::span<const Operator> family :
       {elementwise_operators(), cast_operators(), quantized_operators(), signal_operators(),
        shape_operators(), slicing_operators(), indexing_operators(), reduction_operators(),
        dense_operators(), einsum_operators(), window_operators(), recurrent_operators(),
        control_operators(), sequence_operators(), time_operators()}) {
    const auto found = std::ranges::find(family, name, &Operator::name);
    if (found != family.end()) return &*found;
  }
  return nullptr;
}

}  // namespace nestrnn::internal::onnx
