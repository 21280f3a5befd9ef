// How directly the values of a graph's inputs reach its outputs.
#pragma once

#include <limits>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "io/src/onnx/proto.h"

namespace nestrnn::internal::onnx {

/// The most that a path does to a value, plus kMixed for each product or the like on the way. State
/// tends to be nearer to its own output than to any other.
using Distance = int;

inline constexpr Distance kMoved = 0;     // copied, cut, joined, or passed on by a recurrence
inline constexpr Distance kGated = 1;     // scaled or added to
inline constexpr Distance kSquashed = 2;  // put through an activation
inline constexpr Distance kMixed = 4;
inline constexpr Distance kUnreached = std::numeric_limits<Distance>::max();

class DataFlow {
 public:
  struct Reach {
    std::vector<Distance> outputs;
    bool starts_recurrence = false;  // it is moved into the first state of a recurrent node
  };

  /// The model must outlive it.
  explicit DataFlow(const ModelProto& model);

  Reach from_input(std::string_view name) const;

  /// Whether the graph goes on to compute another output from what this one holds.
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
  void spread(std::vector<Distance>& distances) const;

  std::unordered_map<std::string_view, size_t> values_;
  size_t count_ = 0;
  size_t inputs_ = 0;        // the first values
  std::vector<Edge> edges_;  // each after all that lead to its start
  std::vector<size_t> outputs_;
  std::vector<size_t> first_states_;
};

}  // namespace nestrnn::internal::onnx
