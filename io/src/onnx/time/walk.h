// Follows time through a graph, node by node, and rewrites the graph on the way.
//
// The graph is recorded at two lengths at once, one short and one of about a million steps. So each
// size is known as rate * steps + extra, and anything else that depends on the length shows as a
// difference between the two. No value of any step is ever looked at.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "io/src/onnx/time/rewriter.h"
#include "io/src/onnx/translate.h"
#include "nestrnn/io/timing.h"

namespace nestrnn::internal::onnx {

struct TimeQuestion {
  const ModelProto& model;
  const Translation& translation;
  std::map<size_t, int> axes;  // the time axis of each input that has one
  Influence state = 0;         // the inputs that pairs carry
  int64_t steps = 0;
  bool is_frozen = false;  // so there is no second length
  int64_t open_size = 1;   // for the other open axes
  bool flushes = false;
};

struct TimeAnswer {
  /// A node failed at these sizes, so nothing is known of those after it.
  bool has_failed = false;
  /// Strides left too little at this length to tell.
  bool is_too_short = false;
  std::string refusal{};  // the first, which starts with the node's label

  // What runs along the axis.
  std::vector<std::string> scans{};  // their labels
  int64_t backward_scans = 0;
  int64_t windows = 0;
  int64_t caches = 0;  // state pairs that go before the steps

  GraphProto graph{};
  std::vector<NewState> states{};
  std::vector<std::string> remembering{};  // the labels of the nodes that need those
  std::string history{};
  Timing timing{};
  std::map<std::string, Ratio> rates{};  // of the outputs that have a time axis
};

TimeAnswer follow_time(const TimeQuestion& question);

/// What the rules for nodes share.
class Walk {
 public:
  explicit Walk(const TimeQuestion& question);
  TimeAnswer run();

  /// One of the two recordings.
  struct Side {
    graph::TimeTracer tracer{};
    Frame frame{};
    int64_t steps = 0;
    std::map<int, Value> reads{};  // of the present node, by slot
  };

  // The present node.
  const BoundNode& step() const { return *step_; }
  const NodeProto& original() const { return question_.model.graph.nodes[step_->node]; }
  NodeProto& node() { return rewriter.graph().nodes[step_->node]; }
  int64_t opset() const { return question_.model.opset; }
  bool has_far() const { return !question_.is_frozen; }

  /// None if it is left out.
  const Value& input(size_t i, const Side& side) const;
  const Tensor& input(size_t i) const { return input(i, near).tensor; }
  TimeFact fact(size_t i) const { return near.tracer.fact(input(i)); }
  /// Whether the input is a plain value that changes with the length.
  bool varies(size_t i) const;
  bool varies_at(int slot) const;
  /// Whether input i is a sequence that runs along this axis.
  bool runs_along(size_t i, int axis) const;
  /// Whether input i comes from a state pair. Throws if it comes from any other data.
  bool is_carried(size_t i) const;
  Sequence sequence(size_t i, std::optional<int> axis = {}) const;
  Sequence sequence_at(int slot, std::optional<int> axis = {}) const;

  /// Evaluates the node on one side.
  graph::TimeEffects evaluate(Side& side) const;
  /// On both, for a rule that knows better than the primitives.
  void evaluate_both();
  bool wants(size_t output) const;
  const Value& output(size_t i, const Side& side) const {
    return side.frame.slots[step_->outputs[i]];
  }
  /// Gives an output its fact. With `infers_far`, its far size follows from that.
  void set_output(size_t i, const TimeFact& fact, const Lag& lag = {}, bool infers_far = false);
  /// Delays the sequences in these slots to one lag, which it returns.
  Lag align(const std::vector<int>& slots);
  void need_multiple_of(int64_t steps);
  void refuse(const std::string& reason);

  /// What a Loop has appended to a list, for each step.
  struct StepList {
    Ratio rate;
    Lag lag;
  };

  Side near;
  Side far;
  Rewriter rewriter;
  TimeAnswer answer;
  std::map<int, StepList> lists;  // by slot
  int64_t recurrent_nodes = 0;

 private:
  bool follow_shapes_alone();
  void visit();
  void check_outputs();
  void finish_output(size_t index);
  Sequence sequence_of(const Tensor& tensor, int slot, std::optional<int> axis) const;

  const TimeQuestion& question_;
  std::set<int> matters_;  // the slots whose values reach an output
  const BoundNode* step_ = nullptr;
  std::map<int, Lag> lags_;           // by slot
  std::map<int, std::string> names_;  // likewise
};

// The rules. Each evaluates the present node and returns true, or returns false and does nothing if
// the node is none of its kind along time.

// length_rules.cc
bool follow_sizes(Walk& walk);
/// For any node that is none of those below: by the rules of its primitives.
void follow_pointwise(Walk& walk);
// window_rules.cc
bool follow_window(Walk& walk);
bool follow_stft(Walk& walk);
bool follow_pad(Walk& walk);
bool follow_concat(Walk& walk);
/// For a Slice or Gather, once it has been evaluated.
void follow_cut(Walk& walk, const graph::TimeEffects::Cut& near,
                const graph::TimeEffects::Cut& far);
// scan_rules.cc
bool follow_recurrent(Walk& walk);
bool follow_cumulative(Walk& walk);
bool follow_stateful(Walk& walk);
// loop_rules.cc
bool follow_loop(Walk& walk);
bool follow_list(Walk& walk);

/// Makes state of what a scan starts from at this input and ends with at this output, unless a pair
/// carries it. `spec` is for a start that is left out.
void carry_through(Walk& walk, size_t input, size_t output, const std::string& part,
                   const TensorSpec& spec);

inline bool is_cumulative(const NodeProto& node) {
  return node.op == "CumSum" || node.op == "CumProd" || node.op == "LogCumSumExp";
}

/// Such a node takes its state at this input, and gives the next as its second output.
inline constexpr size_t kPastState = 3;
inline bool has_past_state(const NodeProto& node) {
  return node.op == "LinearAttention" || node.op == "CausalConvWithState";
}

bool have_same_bits(const Tensor& a, const Tensor& b);

}  // namespace nestrnn::internal::onnx
