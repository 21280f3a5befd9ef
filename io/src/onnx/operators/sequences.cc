// Sequences of tensors, as a scripted loop makes when it appends to a list, and optional values.
#include <array>

#include "io/src/onnx/node.h"
#include "nestrnn/core/ops.h"

namespace nestrnn::internal::onnx {
namespace {

using List = std::vector<Tensor>;

const List& list_in(const Value& value) {
  require(value.sequence != nullptr, "expected a sequence, got {}", value.tensor);
  return *value.sequence;
}

// Also SequenceEmpty, which is the case of no inputs.
NodeFunction sequence_construct(Node& node) {
  node.accept("dtype");
  return [](Call& in) {
    const auto list = std::make_shared<List>();
    for (size_t i = 0; i < in.size(); ++i) list->push_back(in[i].to(in.frame().device));
    in.set(0, {.sequence = list});
    return Tensor();
  };
}

// In place where nothing else holds the sequence, so that a loop which appends stays linear.
NodeFunction sequence_insert(Node& /*node*/) {
  return [](Call& in) {
    Value value = in.take(0);
    if (value.sequence.use_count() != 1) value.sequence = std::make_shared<List>(list_in(value));
    List& list = *value.sequence;
    const int64_t size = std::ssize(list);
    const int64_t position = in[2].defined() ? only_integer(in[2]) : size;
    list.insert(list.begin() + (position == size ? size : checked_index(position, size)),
                in[1].to(in.frame().device));
    in.set(0, std::move(value));
    return Tensor();
  };
}

NodeFunction sequence_erase(Node& /*node*/) {
  return [](Call& in) {
    const auto list = std::make_shared<List>(list_in(in.value(0)));
    list->erase(list->begin() +
                checked_index(in[1].defined() ? only_integer(in[1]) : -1, std::ssize(*list)));
    in.set(0, {.sequence = list});
    return Tensor();
  };
}

NodeFunction sequence_at(Node& /*node*/) {
  return [](Call& in) {
    const List& list = list_in(in.value(0));
    return list[checked_index(only_integer(in[1]), std::ssize(list))];
  };
}

NodeFunction sequence_length(Node& /*node*/) {
  return [](Call& in) { return full({}, list_in(in.value(0)).size(), DType::int64); };
}

NodeFunction concat_from_sequence(Node& node) {
  return [axis = node.required<int64_t>("axis"), stacks = node.flag("new_axis")](Call& in) {
    const List& list = list_in(in.value(0));
    require(!list.empty(), "the sequence is empty");
    return stacks ? stack(list, checked_axis(axis, list[0].rank() + 1))
                  : concat(list, checked_axis(axis, list[0].rank()));
  };
}

// The sizes of the parts: those listed, or else one size for all but the last.
std::vector<int64_t> part_sizes(const Tensor& given, int64_t whole) {
  if (given.defined() && given.rank() > 0) {
    const Integers sizes = integers_in(given);
    return {sizes.begin(), sizes.end()};
  }
  const int64_t each = given.defined() ? only_integer(given) : 1;
  require(each > 0, "expected a positive size for each part, got {}", each);
  std::vector<int64_t> sizes(whole / each, each);
  if (whole % each != 0) sizes.push_back(whole % each);
  return sizes;
}

NodeFunction split_to_sequence(Node& node) {
  return [given = node.integer("axis", 0), keeps = node.flag("keepdims", true)](Call& in) {
    const Tensor x = in[0].to(in.frame().device);
    const int axis = checked_axis(given, x.rank());
    List parts = keeps || in[1].defined() ? split(x, part_sizes(in[1], x.shape(axis)), axis)
                                          : unstack(x, axis);
    in.set(0, {.sequence = std::make_shared<List>(std::move(parts))});
    return Tensor();
  };
}

NodeFunction sequence_map(Node& node) {
  const Body body = node.body("body");
  body.check(node.input_count(), node.output_count());
  return [=](Call& in) {
    const size_t count = list_in(in.value(0)).size();
    std::vector<List> results(body.outputs.size());
    for (size_t at = 0; at < count; ++at) {
      count_unrolled(in.frame(), std::ssize(body.graph->steps) + 1);
      Values values;
      for (size_t i = 0; i < in.size(); ++i) {
        const std::shared_ptr<List>& list = in.value(i).sequence;
        require(list == nullptr || list->size() == count, "its sequences differ in length");
        values.emplace_back(Value{list != nullptr ? (*list)[at] : in[i]});
      }
      evaluate(*body.graph, in.frame(), values);
      for (size_t i = 0; i < results.size(); ++i)
        results[i].push_back(values[i].tensor.to(in.frame().device));
    }
    for (size_t i = 0; i < results.size(); ++i)
      in.set(i, {.sequence = std::make_shared<List>(std::move(results[i]))});
    return Tensor();
  };
}

// An optional is its element, or a value that holds nothing.
bool has_element(const Call& in) {
  return in[0].defined() || (in.size() > 0 && in.value(0).sequence != nullptr);
}

NodeFunction optional_node(Node& node) {
  node.accept("type");
  return [](Call& in) {
    in.set(0, has_element(in) ? in.take(0) : Value());
    return Tensor();
  };
}

NodeFunction optional_get_element(Node& node) {
  return [forward = optional_node(node)](Call& in) {
    require(has_element(in), "the optional is empty");
    return forward(in);
  };
}

NodeFunction optional_has_element(Node& /*node*/) {
  return [](Call& in) { return full({}, has_element(in), DType::boolean); };
}

constexpr Operator sequence_operator(std::string_view name, NodeFunction (*make)(Node&),
                                     size_t inputs, size_t optional_inputs = 0,
                                     size_t outputs = 1) {
  return {.name = name,
          .make = make,
          .inputs = inputs,
          .optional_inputs = optional_inputs,
          .outputs = outputs,
          .data_inputs = 0,
          .folds = false};
}

constexpr std::array kOperators{
    sequence_operator("ConcatFromSequence", concat_from_sequence, 1),
    sequence_operator("Optional", optional_node, 0, 1),
    sequence_operator("OptionalGetElement", optional_get_element, 1),
    sequence_operator("OptionalHasElement", optional_has_element, 0, 1),
    sequence_operator("SequenceAt", sequence_at, 2),
    sequence_operator("SequenceConstruct", sequence_construct, 1, kMany),
    sequence_operator("SequenceEmpty", sequence_construct, 0),
    sequence_operator("SequenceErase", sequence_erase, 1, 1),
    sequence_operator("SequenceInsert", sequence_insert, 2, 1),
    sequence_operator("SequenceLength", sequence_length, 1),
    sequence_operator("SequenceMap", sequence_map, 1, kMany, kMany),
    sequence_operator("SplitToSequence", split_to_sequence, 1, 1),
};

}  // namespace

std::span<const Operator> sequence_operators() { return kOperators; }

}  // namespace nestrnn::internal::onnx
