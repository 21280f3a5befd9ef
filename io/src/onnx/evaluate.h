// A graph as a function of core ops: its nodes in order, each bound to its operator's function and
// to numbered slots. On plain tensors it computes eagerly, and on recorded tensors it records a
// program. A "step" here is one bound node, not a time step.
#pragma once

#include <algorithm>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "graph/internal/cost.h"
#include "nestrnn/core/tensor.h"
#include "nestrnn/nest/small_vector.h"
#include "rnn/internal/run.h"

namespace nestrnn::internal::onnx {

/// A tensor, a sequence of them, or nothing.
struct Value {
  Tensor tensor{};
  std::shared_ptr<std::vector<Tensor>> sequence{};
};

using Values = detail::SmallVector<Value, 8>;

inline constexpr int kNoSlot = -1;

/// A set of the graph's inputs, with a bit for each. Inputs from the 64th on share the last bit.
using Influence = uint64_t;

constexpr Influence influence_of(size_t input) {
  return Influence{1} << std::min<size_t>(input, 63);
}

/// Where a step finds an input: in a slot, or else in `constant`.
struct Source {
  Value constant{};
  int slot = kNoSlot;
  bool is_last_use = false;
  Influence influence = 0;  // the inputs whose values, and not just shapes, may reach it
};

class Call;

/// Returns the first output, and sets any others with `Call::set`. It may instead set the first
/// output too, and return None.
using NodeFunction = std::function<Tensor(Call& call)>;

struct BoundNode {
  NodeFunction function;
  std::vector<Source> inputs;
  std::vector<int> outputs;   // kNoSlot for one that nothing reads
  std::vector<int> releases;  // the slots that no later step reads
  std::vector<int> reads;     // the slots that it or its subgraphs read
  size_t data_inputs;         // later inputs are settings, which are read on the host
  std::string op;
  std::string label;
  Influence influence = 0;  // the graph inputs that may reach its outputs
  bool has_subgraphs = false;
  int node = -1;  // its index among the outermost graph's nodes, or -1 in a subgraph
};

struct BoundGraph {
  std::vector<int> inputs;
  std::vector<BoundNode> steps;
  std::vector<Source> outputs;
};

/// Hooks into an evaluation. `begin` is called when a graph or subgraph has its inputs in their
/// slots, `after` when a node has run, and `end` with the graph's results.
struct Watcher {
  std::function<void(const BoundGraph& graph)> begin;
  std::function<void(const Call& call)> after;
  std::function<void(const BoundGraph& graph, const Values& results)> end;
};

/// The working state of one run. Reusing a frame makes later runs cheaper.
struct Frame {
  std::vector<Value> slots{};
  Device device{};
  Workspace workspace{};
  int64_t runs = 0;
  int64_t iterations_left = 0;
  graph::CostLimits limits{};

  bool is_recording = false;
  int64_t unrolled_nodes = 0;
  const Watcher* watcher = nullptr;
};

/// Call once for each iteration of a loop, with the number of nodes that it unrolls to. Checks the
/// deadline, and throws Unrecordable if the recording has grown too long.
void count_unrolled(Frame& frame, int64_t nodes);

/// A step's view of its inputs and outputs.
class Call {
 public:
  Call(const BoundNode& step, Frame& frame);

  const BoundNode& step() const { return step_; }
  Frame& frame() const { return frame_; }
  size_t size() const { return step_.inputs.size(); }

  /// None for an input that is left out.
  const Tensor& operator[](size_t i) const {
    if (i >= size()) return none_;
    return i < moved_.size() ? moved_[i] : value(i).tensor;
  }
  const Value& value(size_t i) const {
    const Source& source = step_.inputs[i];
    return source.slot == kNoSlot ? source.constant : frame_.slots[source.slot];
  }

  /// Moves an input out at its last use, so that it can be changed in place.
  Value take(size_t i);

  bool wants(size_t i) const { return i < step_.outputs.size() && step_.outputs[i] != kNoSlot; }
  void set(size_t i, Value value) const {
    if (wants(i)) frame_.slots[step_.outputs[i]] = std::move(value);
  }

 private:
  const BoundNode& step_;
  Frame& frame_;
  detail::SmallVector<Tensor> moved_;  // the data inputs, if they had to move to the GPU
  Tensor none_;
};

void evaluate_node(const BoundNode& step, Frame& frame);

/// Replaces the inputs in `values` with the outputs. An error names the node.
void evaluate(const BoundGraph& graph, Frame& frame, Values& values);

}  // namespace nestrnn::internal::onnx
