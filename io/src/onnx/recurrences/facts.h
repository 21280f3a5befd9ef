// What can be proved of a graph's values before it runs: constants, and symbolic shapes.
#pragma once

#include <deque>
#include <span>
#include <string_view>
#include <unordered_map>
#include <unordered_set>

#include "io/src/onnx/proto.h"

namespace nestrnn::internal::onnx::recurrences {

/// A number, or a symbol for a size that is known only at run time. Equal symbols are equal sizes.
struct Dim {
  int64_t value = 0;
  bool is_symbol = false;

  bool operator==(const Dim&) const = default;
};

using Dims = std::vector<Dim>;

struct Fact;
class Facts;

/// One step of a sequence of rank 3.
struct TimeSlice {
  const Fact* sequence = nullptr;
  int axis = 0;
  std::optional<int64_t> index{};  // empty means the enclosing loop's iteration
  int64_t steps = 0;               // the sequence's length, if a Split shows it
};

/// What is known about one value. An Identity's output shares its input's Fact.
struct Fact {
  std::string_view name{};
  const Facts* scope = nullptr;
  const NodeProto* node = nullptr;  // its producer
  std::span<const Fact* const> inputs{};
  size_t output = 0;  // its index among the node's outputs

  std::optional<Dims> shape{};
  Tensor constant{};
  std::optional<Dims> elements{};  // if it holds a few integers, such as a shape
  bool is_zero = false;            // in every element
  bool is_counter = false;         // 0 in a loop's first iteration, 1 in its second, and so on
  std::optional<TimeSlice> time_slice{};  // for a scanned input, or a part of a Split

  bool is(std::string_view op) const { return node != nullptr && node->op == op; }
  /// An input of its node. An omitted input has an empty name.
  const Fact& input(size_t i) const;

  /// -1 if it is unknown.
  int rank() const { return shape ? static_cast<int>(shape->size()) : -1; }
  /// A negative axis counts from the end.
  Dim dim(int axis) const { return shape ? (*shape)[axis < 0 ? axis + rank() : axis] : Dim(); }
  /// Empty if its rank is unknown.
  Dims dims() const { return shape.value_or(Dims()); }
  /// The size of the last axis, or 0 if it is unknown.
  int64_t width() const { return rank() > 0 && !dim(-1).is_symbol ? dim(-1).value : 0; }
  /// Whether it is [batch, width] or [1, batch, width].
  bool is_rows() const { return width() > 0 && (rank() == 2 || (rank() == 3 && dim(0) == Dim{1})); }

  /// Its one element, if it is a float32 constant.
  std::optional<float> scalar() const;
  /// An integer attribute of its node.
  int64_t attribute(std::string_view attribute, int64_t otherwise) const;
  /// The attribute `axis`, as an axis of the first input counted from the front; or else -1.
  int axis() const;
  /// A list of integers from an attribute or a constant input: an empty list if it is omitted, and
  /// nullopt if it is unknown.
  std::optional<std::vector<int64_t>> setting(std::string_view attribute, size_t index) const;
};

/// What a Slice or Split takes of its input, if it takes adjacent indices of at most one axis.
struct Range {
  int axis;
  int64_t begin;
};
std::optional<Range> range_of(const Fact& value);

/// Whether it is a Slice that reverses the whole of this axis, and does nothing else.
bool is_flip(const Fact& value, int axis);

/// The facts of one graph. The graph must outlive this object.
class Facts {
 public:
  /// `nodes` are those that run. A body sees the values of `outer`.
  Facts(const GraphProto& graph, std::span<const NodeProto* const> nodes, int64_t opset,
        Facts* outer = nullptr);
  Facts(const Facts&) = delete;
  Facts& operator=(const Facts&) = delete;

  /// Defines the graph's inputs, with their declared shapes.
  void define_inputs(const GraphProto& graph);
  Fact& define(std::string_view name);
  void alias(std::string_view name, const Fact& fact) { by_name_[name] = &fact; }

  /// Defines a node's outputs. Call it on the nodes in topological order.
  void infer(const NodeProto& node);

  /// An undefined name gives an empty Fact.
  const Fact& operator[](std::string_view name) const;
  bool is_read(std::string_view name) const { return read_.contains(name); }
  int64_t opset() const { return opset_; }
  Dim new_symbol() { return outer_ != nullptr ? outer_->new_symbol() : Dim{symbols_++, true}; }

 private:
  bool fold(std::span<Fact* const> outputs) const;
  void infer_split(std::span<Fact* const> parts);

  Facts* outer_;
  int64_t opset_;
  int64_t symbols_ = 0;
  std::deque<Fact> facts_;
  std::deque<std::vector<const Fact*>> inputs_;
  std::unordered_map<std::string_view, const Fact*> by_name_;
  std::unordered_set<std::string_view> read_;
  std::unordered_map<std::string_view, const NodeProto*> squeezes_;  // by their input
};

/// Each is empty where it has no rule, and may throw for a node that is not valid.
std::optional<Dims> infer_shape(const Fact& value, Facts& facts);
std::optional<Dims> infer_elements(const Fact& value);

}  // namespace nestrnn::internal::onnx::recurrences
