// What an operator sees of its node while it makes its function, and the table of operators.
#pragma once

#include <limits>
#include <optional>
#include <set>
#include <span>
#include <string_view>

#include "core/internal/check.h"
#include "io/src/onnx/evaluate.h"
#include "io/src/onnx/proto.h"
#include "io/src/onnx/shared_weights.h"
#include "nestrnn/core/precision.h"

namespace nestrnn::internal::onnx {

using Integers = detail::SmallVector<int64_t, kMaxRank>;

/// The elements of an int32 or int64 tensor, from any device.
Integers integers_in(const Tensor& x);
int64_t only_integer(const Tensor& x);

/// An index along an axis of this size, which may count from the end.
inline int64_t checked_index(int64_t index, int64_t size) {
  require(index >= -size && index < size, "index {} is out of range for a size of {}", index, size);
  return index < 0 ? index + size : index;
}

inline int checked_axis(int64_t axis, int rank) {
  require(axis >= -rank && axis < rank, "axis {} is out of range for rank {}", axis, rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

/// A list of integers, such as `axes`, that is an attribute in early opsets and an input in later
/// ones.
struct Setting {
  std::optional<Integers> known;
  size_t input;

  /// Empty if the list is omitted.
  Integers operator()(const Call& call) const {
    if (known) return *known;
    return call[input].defined() ? integers_in(call[input]) : Integers();
  }
};

struct Body {
  std::shared_ptr<const BoundGraph> graph;
  std::vector<TensorSpec> outputs;  // as they are declared

  void check(size_t input_count, size_t output_count) const;
};

/// Where and how a node runs.
struct Target {
  Device device{};
  Precision precision = Precision::float32;
  bool allows_winograd = true;       // see ConvolutionLayer
  bool keeps_originals = true;       // as in LoadOptions
  bool drops_packed_inputs = false;  // off if later passes still read the constants
};

class Node {
 public:
  using Translate = std::function<BoundGraph(const GraphProto& graph)>;

  Node(const NodeProto& proto, std::span<const Source> inputs, int64_t opset, Target target,
       SharedWeights& weights, Translate translate)
      : proto_(proto),
        inputs_(inputs),
        opset_(opset),
        target_(target),
        weights_(weights),
        translate_(std::move(translate)) {}

  /// Declares that the node's function has packed this constant input, and reads only its shape.
  void has_packed(size_t input) { packed_inputs_.push_back(input); }
  const std::vector<size_t>& packed_inputs() const { return packed_inputs_; }

  std::string_view op() const { return proto_.op; }
  int64_t opset() const { return opset_; }
  Device device() const { return target_.device; }
  Precision precision() const { return target_.precision; }
  bool allows_winograd() const { return target_.allows_winograd; }
  size_t input_count() const { return inputs_.size(); }
  size_t output_count() const { return proto_.outputs.size(); }
  bool has_input(size_t i) const { return i < inputs_.size() && !proto_.inputs[i].empty(); }

  /// An input that is known at load, on the CPU; or else None.
  Tensor constant(size_t i) const {
    return i < inputs_.size() ? inputs_[i].constant.tensor : Tensor();
  }

  /// Returns `pack()`, which packs constants of this node. `pack` is called only once for all the
  /// nodes of this operator that have the same weights and `settings`.
  template <class Pack>
  auto packed(const std::vector<Tensor>& weights, std::string_view settings,
              const Pack& pack) const {
    return weights_.packed(weights, fmt::format("{} {}", op(), settings), pack);
  }

  /// Whether each of these inputs is known at load, or left out.
  bool knows(std::initializer_list<size_t> inputs) const;

  /// Looks up an attribute. An attribute that the operator never looks up makes the node
  /// unsupported.
  template <class T>
  std::optional<T> find(std::string_view name) {
    const auto found = proto_.attributes.find(name);
    if (found == proto_.attributes.end()) return std::nullopt;
    used_.insert(found->first);
    const T* value = std::get_if<T>(&found->second);
    require(value != nullptr, "the attribute {} has the wrong type", name);
    return *value;
  }
  template <class T>
  T required(std::string_view name) {
    std::optional<T> value = find<T>(name);
    if (!value) fail(ErrorCode::invalid_argument, "the attribute {} is missing", name);
    return *std::move(value);
  }
  int64_t integer(std::string_view name, int64_t otherwise) {
    return find<int64_t>(name).value_or(otherwise);
  }
  bool flag(std::string_view name, bool otherwise = false) {
    return integer(name, otherwise ? 1 : 0) != 0;
  }
  float real(std::string_view name, float otherwise) {
    return find<float>(name).value_or(otherwise);
  }

  /// Empty if it is not given.
  std::vector<int64_t> integers(std::string_view name);

  /// A string attribute, which must be one of `words`. The default is the first.
  std::string_view choice(std::string_view name, std::initializer_list<std::string_view> words);

  Setting setting(std::string_view name, size_t input);
  Setting required_setting(std::string_view name, size_t input);
  Body body(std::string_view name);

  /// Ignores an attribute that can't change any result here.
  void accept(std::string_view name) { used_.emplace(name); }
  void refuse_unused_attributes() const;

 private:
  const NodeProto& proto_;
  std::span<const Source> inputs_;
  int64_t opset_;
  Target target_;
  SharedWeights& weights_;
  Translate translate_;
  std::vector<size_t> packed_inputs_;
  std::set<std::string> used_;
};

inline constexpr size_t kMany = std::numeric_limits<size_t>::max();

struct Operator {
  std::string_view name;
  NodeFunction (*make)(Node& node);
  size_t inputs = 1;           // that it must have
  size_t optional_inputs = 0;  // that may follow
  size_t outputs = 1;          // at most
  size_t data_inputs = kMany;  // the rest are settings, such as a shape, and stay on the host
  bool folds = true;           // constant folding; off if it may run long, or gives a sequence
};

/// Null if there is none.
const Operator* find_operator(std::string_view name);

struct Family {
  std::string_view title;  // in the manual
  std::span<const Operator> (*operators)();
};

/// All the operators that a file may use.
std::span<const Family> operator_families();

// Each family is a file in operators/.
std::span<const Operator> activation_operators();
std::span<const Operator> arithmetic_operators();
std::span<const Operator> attention_operators();
std::span<const Operator> cast_operators();
std::span<const Operator> control_operators();
std::span<const Operator> convolution_operators();
std::span<const Operator> dense_operators();
std::span<const Operator> indexing_operators();
std::span<const Operator> logic_operators();
std::span<const Operator> normalization_operators();
std::span<const Operator> pooling_operators();
std::span<const Operator> quantized_operators();
std::span<const Operator> rearranging_operators();
std::span<const Operator> recurrent_operators();
std::span<const Operator> reduction_operators();
std::span<const Operator> resize_operators();
std::span<const Operator> scan_operators();
std::span<const Operator> selection_operators();
std::span<const Operator> sequence_operators();
std::span<const Operator> shape_operators();
std::span<const Operator> signal_operators();
std::span<const Operator> slicing_operators();
/// The operators that only carry_state adds.
std::span<const Operator> time_operators();

}  // namespace nestrnn::internal::onnx
