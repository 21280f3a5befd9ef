// How directly the values of a graph's inputs reach its outputs.
#pragma once

#include <limits>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "io/src/onnx/proto.h"

namespace nestrnn::internal::onnx {

/// How much a path changes a value: the strongest change on the path, plus kMixed for each matmul
/// or similar op on it. A state input tends to be nearer to its own output than to any other.
using Distance = int;

inline constexpr Distance kCopied = 0;     // copied, sliced, joined, or passed on by a recurrence
inline constexpr Distance kGated = 1;      // scaled or added to
inline constexpr Distance kActivated = 2;  // put through an activation
inline constexpr Distance kMixed = 4;
inline constexpr Distance kUnreached = std::numeric_limits<Distance>::max();

class DataFlow {
 public:
  struct Reach {
    std::vector<Distance> outputs;
    bool starts_recurrence = false;  // it is copied into a recurrent node's initial state
  };

  /// The model must outlive this object.
  explicit DataFlow(const ModelProto& model);

  Reach from_input(std::string_view name) const;

  /// Whether the graph computes another output from this output's value.
  bool is_used_further(size_t output) const;

 private:
  struct Edge {
    size_t from;
    size_t to;
    Distance distance;
  };

  size_t define(std::string_view name);
  void link(std::string_view from, size_t to, Distance distance);
  void add_nodes(const GraphProto& graph);
  void add_node(const NodeProto& node);
  void add_shortcuts(const NodeProto& node, const std::vector<size_t>& outputs);
  void propagate(std::vector<Distance>& distances) const;

  std::unordered_map<std::string_view, size_t> values_;
  size_t count_ = 0;
  size_t inputs_ = 0;        // the graph's inputs are the first values
  std::vector<Edge> edges_;  // in topological order
  std::vector<size_t> outputs_;
  std::vector<size_t> initial_states_;
};

}  // namespace nestrnn::internal::onnx
