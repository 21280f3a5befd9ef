// Edits a copy of a graph for whole sequences into one for chunks.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "graph/internal/time_rules.h"
#include "io/src/onnx/proto.h"

namespace nestrnn::internal::onnx {

using graph::Ratio;
using graph::TimeFact;

/// Thrown by a rule, with what its node does that can't be done in chunks.
struct NotStreamable : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Which part of the whole sequence a chunk holds, in steps of the model's input. After s steps, a
/// chunk of n steps holds the elements from s - delay to s - delay + overlap + n. Elements outside
/// the whole sequence have no meaning.
struct Lag {
  Ratio delay{};
  Ratio overlap{};
  bool operator==(const Lag&) const = default;
};

/// A value of the new graph that has a time axis.
struct Sequence {
  std::string name;
  TimeFact fact;
  Lag lag;
  TensorSpec spec;    // ignore the size of its time axis
  int64_t extra = 0;  // the whole sequence has rate * steps + extra elements

  /// Converts input steps to elements. Throws unless the result is a whole number.
  int64_t elements(Ratio steps) const;
  int64_t delay() const { return elements(lag.delay); }
  int64_t overlap() const { return elements(lag.overlap); }
  /// How many elements of the whole sequence are still to come after the last chunk.
  int64_t pending() const { return delay() - overlap() + extra; }
};

struct NewState {
  std::string input;
  std::string output;
  TensorSpec spec;
  Tensor first{};  // None for zeros
};

class Rewriter {
 public:
  using Integers = std::map<std::string, int64_t>;

  /// The steps of `clock_input` along `clock_axis` count the position. If the graph `flushes`,
  /// steps after the stream's end come too.
  Rewriter(GraphProto graph, std::string clock_input, int clock_axis, bool flushes);

  GraphProto& graph() { return graph_; }
  const std::vector<NewState>& states() const { return states_; }
  bool flushes() const { return flushes_; }
  /// A summary of the edits, which is equal for two rewrites that made the same ones.
  const std::string& edit_log() const { return edit_log_; }

  std::string fresh_name();
  std::string constant(const Tensor& value);
  /// Adds a node, and returns the names of its outputs.
  std::vector<std::string> add(std::string op, std::vector<std::string> inputs,
                               const Integers& attributes = {}, size_t outputs = 1);
  /// Adds a state input, and returns its name: "state/PART/N", or `part` itself if that starts with
  /// "state/". `set_next` then names the output that feeds it.
  std::string add_state(const std::string& part, const TensorSpec& spec, const Tensor& first = {});
  void set_next(const std::string& output) { states_.back().output = output; }
  /// Adds numbers to the edit log.
  void log_numbers(const std::vector<int64_t>& numbers);

  /// Gives a node's output a fresh name, and returns it, so that new nodes can go between the node
  /// and its readers.
  std::string detach(size_t node, size_t output);
  void define(const std::string& name, const std::string& value);

  /// The names of the stream's position and end.
  const std::vector<std::string>& clock();
  /// The chunk's part of the range start, start + delta, ..., with `rate` elements for each step.
  std::string positions(const std::string& start, const std::string& delta, Ratio rate);
  /// Masks of the elements of x that lie within the whole sequence: one shaped to broadcast over x,
  /// and one as a vector.
  std::vector<std::string> live(const Sequence& x);
  /// Returns x with `fill` before the start of the whole sequence and, if `at_end`, after its end.
  Sequence masked(Sequence x, const Tensor& fill, bool at_end);
  /// Returns x with `count` earlier elements before each chunk. They start as `first`, or as zeros.
  /// If `is_padding`, they count as part of the whole sequence. `first_name` names the graph's own
  /// value for `first`, for one that has a batch axis.
  Sequence with_history(Sequence x, int64_t count, bool is_padding = false,
                        const Tensor& first = {}, const std::string& first_name = "");
  /// Returns x without `front` and `back` elements of overlap at the ends of each chunk.
  Sequence cropped(Sequence x, int64_t front, int64_t back);
  /// Delays and crops x to `lag`, whose chunks must start and end no later than those of x.
  Sequence with_lag(Sequence x, const Lag& lag);

 private:
  GraphProto graph_;
  std::string clock_input_;
  int clock_axis_;
  bool flushes_;
  std::string prefix_;  // no name in the file starts with it
  int64_t names_ = 0;
  std::map<std::string, int64_t> counts_;  // of the states, by part
  std::vector<NewState> states_;
  std::vector<std::string> clock_;
  std::string edit_log_;
};

}  // namespace nestrnn::internal::onnx
