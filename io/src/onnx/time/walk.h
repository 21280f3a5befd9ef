// Tracks the time axis through a graph, node by node, and rewrites the graph to run in chunks.
//
// The graph is traced at two lengths at once: a short one, and one of about a million steps. So
// each size is known as rate * steps + extra, and anything else that depends on the length shows as
// a difference between the two traces. No step's data is ever read.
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

/// The input of `analyze_time`: a guess at the time axes, and the sizes to trace with.
struct TimeQuery {
  const ModelProto& model;
  const Translation& translation;
  std::map<size_t, int> axes;  // the time axis of each input that has one
  Influence state = 0;         // the inputs that pairs carry
  int64_t steps = 0;
  bool is_frozen = false;  // the graph takes only this length, so there is no long trace
  int64_t open_size = 1;   // the size to assume for the other dynamic axes
  bool flushes = false;
};

/// The result of `analyze_time`: what runs along time, and the graph rewritten for chunks.
struct TimeAnalysis {
  /// A node failed at these sizes, so nothing is known about later nodes.
  bool has_failed = false;
  /// Strides left too few elements at this length for a conclusive result.
  bool is_too_short = false;
  std::string refusal{};  // the first reason it can't stream; starts with the node's label

  // What runs along the axis.
  std::vector<std::string> scans{};  // their labels
  int64_t backward_scans = 0;
  int64_t windows = 0;
  int64_t caches = 0;  // state inputs that are concatenated before the steps

  GraphProto graph{};
  std::vector<NewState> states{};
  std::vector<std::string>
      stateful_nodes{};    // labels of the nodes, other than scans, that need state
  std::string edit_log{};  // see Rewriter
  Timing timing{};
  std::map<std::string, Ratio> rates{};  // of the outputs that have a time axis
};

TimeAnalysis analyze_time(const TimeQuery& query);

/// One pass over the graph. It holds the state and the helpers that the rules below share.
class Walk {
 public:
  explicit Walk(const TimeQuery& query);
  TimeAnalysis run();

  /// The graph, recorded at one of the two lengths.
  struct Trace {
    graph::TimeTracer tracer{};
    Frame frame{};
    int64_t steps = 0;
    std::map<int, Value> reads{};  // what the current node reads, by slot
  };

  // The current node: as bound, as the file has it, and as it is being rewritten.
  const BoundNode& step() const { return *step_; }
  const NodeProto& original() const { return query_.model.graph.nodes[step_->node]; }
  NodeProto& node() { return rewriter.graph().nodes[step_->node]; }
  int64_t opset() const { return query_.model.opset; }
  bool has_long_trace() const { return !query_.is_frozen; }

  /// None for an omitted input.
  const Value& input(size_t i, const Trace& trace) const;
  const Tensor& input(size_t i) const { return input(i, short_trace).tensor; }
  TimeFact fact(size_t i) const { return short_trace.tracer.fact(input(i)); }
  /// Whether the input is a plain value that changes with the length.
  bool varies(size_t i) const;
  bool varies_at(int slot) const;
  /// Whether input i depends on neither the steps nor the length, as a weight doesn't.
  bool is_fixed(size_t i) const { return fact(i).kind == TimeFact::Kind::fixed && !varies(i); }
  /// Whether the node or its subgraphs read any sequence.
  bool reads_sequence() const;
  /// Whether input i is a sequence that runs along this axis.
  bool runs_along(size_t i, int axis) const;
  /// Whether input i comes from a state pair. Throws if it comes from any other data.
  bool is_carried(size_t i) const;
  Sequence sequence(size_t i, std::optional<int> axis = {}) const;
  Sequence sequence_at(int slot, std::optional<int> axis = {}) const;

  /// Evaluates the node in one trace.
  graph::TimeEffects evaluate(Trace& trace) const;
  /// Evaluates the node in both traces and ignores the effects, for a rule that overrides the
  /// primitives' rules.
  void evaluate_both();
  /// Whether anything reads this output.
  bool wants(size_t output) const;
  const Value& output(size_t i, const Trace& trace) const {
    return trace.frame.slots[step_->outputs[i]];
  }
  /// Sets an output's fact and lag. With `infers_long_size`, its size in the long trace is computed
  /// from the fact, so the node need not be evaluated there.
  void set_output(size_t i, const TimeFact& fact, const Lag& lag = {},
                  bool infers_long_size = false);
  /// Delays the sequences in these slots to one lag, which it returns.
  Lag align(const std::vector<int>& slots);
  /// Requires the steps of a chunk to be a multiple of `steps`.
  void need_multiple_of(int64_t steps);
  /// Lengthens the model's delay, so that a flush brings all of x's pending elements.
  void need_flush_for(const Sequence& x);
  /// The same for a scan over x whose final state is read. Throws if x ends before the last step.
  void need_final_state_of(const Sequence& x);
  void refuse(const std::string& reason);

  /// What a Loop has appended to a list, for each step.
  struct StepList {
    Ratio rate;
    Lag lag;
  };

  Trace short_trace;
  Trace long_trace;
  Rewriter rewriter;
  TimeAnalysis analysis;
  std::map<int, StepList> lists;  // by slot
  int64_t recurrent_nodes = 0;

 private:
  bool skip_shape_only_cut();
  void visit();
  void check_outputs();
  void finish_output(size_t index);
  Sequence sequence_of(const Tensor& tensor, int slot, std::optional<int> axis) const;

  const TimeQuery& query_;
  std::set<int> reaching_outputs_;  // the slots whose values reach an output
  const BoundNode* step_ = nullptr;
  std::map<int, Lag> lags_;           // by slot
  std::map<int, std::string> names_;  // by slot
};

// The rules. Each evaluates and rewrites the current node and returns true, or returns false if the
// rule doesn't apply to the node.

// length_rules.cc
bool rewrite_range_or_repeat(Walk& walk);
/// The fallback for a node that no other rule takes. It uses the rules of the node's primitives.
void rewrite_pointwise(Walk& walk);
// window_rules.cc
bool rewrite_window(Walk& walk);
bool rewrite_stft(Walk& walk);
bool rewrite_pad(Walk& walk);
bool rewrite_concat(Walk& walk);
/// For a Slice or Gather of steps, once it has been evaluated. The cuts are those of the two
/// traces.
void rewrite_cut(Walk& walk, const graph::TimeEffects::Cut& cut,
                 const graph::TimeEffects::Cut& long_cut);
// scan_rules.cc
bool rewrite_recurrent(Walk& walk);
bool rewrite_cumulative(Walk& walk);
bool rewrite_stateful(Walk& walk);
// loop_rules.cc
bool rewrite_loop(Walk& walk);
bool rewrite_list(Walk& walk);

/// Turns a scan's initial value (`input`) and final value (`output`) into a state pair, unless a
/// pair already carries them. `spec` is used if the initial value is omitted.
void carry_as_state(Walk& walk, size_t input, size_t output, const std::string& part,
                    const TensorSpec& spec);

inline bool is_cumulative(const NodeProto& node) {
  return node.op == "CumSum" || node.op == "CumProd" || node.op == "LogCumSumExp";
}

/// A node for which `has_past_state` is true takes its state at this input, and gives the next
/// state as its second output.
inline constexpr size_t kPastState = 3;
inline bool has_past_state(const NodeProto& node) {
  return node.op == "LinearAttention" || node.op == "CausalConvWithState";
}

bool have_same_bits(const Tensor& a, const Tensor& b);

}  // namespace nestrnn::internal::onnx
