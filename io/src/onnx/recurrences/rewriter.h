// Writes the nodes that replace a recurrence.
#pragma once

#include "io/src/onnx/recurrences/step.h"

namespace nestrnn::internal::onnx::recurrences {

/// Defers its changes until `commit`, since facts refer to the original graph.
class Rewriter {
 public:
  using Attributes = decltype(NodeProto::attributes);

  explicit Rewriter(GraphProto& graph) : graph_(graph) {}

  /// Returns the name of the node's output.
  std::string add(std::string op, std::vector<std::string> inputs, Attributes attributes = {});
  /// Names `count` outputs for the node, and returns them.
  std::vector<std::string> add(NodeProto node, size_t count);
  std::string constant(const Tensor& value);
  std::string integers(std::initializer_list<int64_t> values);
  std::string slice(const std::string& x, int axis, int64_t begin, int64_t end);
  std::string swap_leading_axes(const std::string& x);

  /// Redefines `name` as a copy of `value`, instead of its original node's output.
  void replace(std::string_view name, const std::string& value);
  bool is_replaced(std::string_view name) const { return replaced_.contains(std::string(name)); }

  /// Changes the graph, and drops the nodes and weights that nothing reads any more.
  void commit();

 private:
  std::string new_name();

  GraphProto& graph_;
  std::vector<NodeProto> nodes_;
  std::map<std::string, Tensor> constants_;
  std::unordered_set<std::string> replaced_;
  std::unordered_set<std::string> taken_;
  int64_t names_ = 0;
};

/// What a recurrent node reads.
struct Recurrence {
  std::string label;
  std::string x;  // [steps, batch, inputs]
  Dim batch;      // of x
  const Fact* h;  // the initial state; null for zeros
  const Fact* c;
  bool is_reverse = false;
  std::string lengths{};
};

/// The names of a recurrent node's outputs.
struct Fused {
  std::string y;  // [steps, batch, units]
  std::string h;  // [1, batch, units]
  std::string c;
};

Fused write_recurrence(const CellStep& cell, const Recurrence& recurrence, Rewriter& rewriter);

/// The rows of `state` as [1, batch, units], repeated if need be for the batch of `recurrence.x`.
std::string write_state(const Fact& state, const Recurrence& recurrence, Rewriter& rewriter);

/// Runs a cell on only the steps at which a mask is true, and keeps its state at the others.
class MaskedRecurrence {
 public:
  /// `mask` is bool [steps, batch, 1].
  MaskedRecurrence(const CellStep& cell, Recurrence recurrence, const std::string& mask,
                   Rewriter& rewriter);

  /// The final state.
  const Fused& packed() const { return packed_; }

  /// For each step, the latest output so far, or `first` where there has been none.
  std::string held(const Fact& first) const;
  /// For each step, its output, or zeros where it is masked.
  std::string zeroed() const;

 private:
  std::string latest(const std::string& first) const;

  Rewriter& rewriter_;
  Recurrence recurrence_;
  std::string mask_;
  int64_t units_;
  std::string latest_rows_;
  Fused packed_;
};

}  // namespace nestrnn::internal::onnx::recurrences
