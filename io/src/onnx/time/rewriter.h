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

/// Which part of the whole a chunk of a sequence is, in steps of the model's input. After s steps,
/// a chunk of n holds the whole's elements from s - delay to s - delay + overlap + n. Those outside
/// the whole have no meaning.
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
  TensorSpec spec;    // but for its time axis
  int64_t extra = 0;  // the whole has rate * steps + extra elements

  /// Throws unless it is a whole number of elements.
  int64_t elements(Ratio steps) const;
  int64_t delay() const { return elements(lag.delay); }
  int64_t overlap() const { return elements(lag.overlap); }
  /// The elements of the whole that are still to come after the last chunk.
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
  /// The same for two rewrites that made the same edits.
  const std::string& history() const { return history_; }

  std::string fresh_name();
  std::string constant(const Tensor& value);
  /// Returns the names of its outputs.
  std::vector<std::string> add(std::string op, std::vector<std::string> inputs,
                               const Integers& attributes = {}, size_t outputs = 1);
  /// Returns the input's name, which ends in `part`. Its output is set by `set_next`.
  std::string add_state(const std::string& part, const TensorSpec& spec, const Tensor& first = {});
  void set_next(const std::string& output) { states_.back().output = output; }
  void note(const std::vector<int64_t>& numbers);

  /// Makes a node, and its subgraphs, read another value.
  static void replace_reads(NodeProto& node, const std::string& from, const std::string& to);
  /// Gives a node's output a fresh name, which it returns, for what comes between it and its
  /// readers.
  std::string detach(size_t node, size_t output);
  void define(const std::string& name, const std::string& value);

  /// The names of the stream's position and end.
  const std::vector<std::string>& clock();
  /// The chunk's part of start, start + delta, ..., with so many for each step.
  std::string positions(const std::string& start, const std::string& delta, Ratio rate);
  /// Which of its elements are the whole's: to broadcast over it, and as a list.
  std::vector<std::string> live(const Sequence& x);
  /// With `fill` before the whole's start and, if `at_end`, after its end.
  Sequence masked(Sequence x, const Tensor& fill, bool at_end);
  /// With so many earlier elements before each chunk, which start as `first`, or zeros. If
  /// `is_padding`, these are a part of the whole. `first_name` is for a value with a batch axis.
  Sequence with_history(Sequence x, int64_t count, bool is_padding = false,
                        const Tensor& first = {}, const std::string& first_name = "");
  /// Without some of its overlap, at either end of each chunk.
  Sequence cropped(Sequence x, int64_t front, int64_t back);
  /// `lag` starts no later and ends no later than its own.
  Sequence with_lag(Sequence x, const Lag& lag);

 private:
  GraphProto graph_;
  std::string clock_input_;
  int clock_axis_;
  bool flushes_;
  std::string prefix_;  // of no name in the file
  int64_t names_ = 0;
  std::map<std::string, int64_t> counts_;  // of the states, by part
  std::vector<NewState> states_;
  std::vector<std::string> clock_;
  std::string history_;
};

}  // namespace nestrnn::internal::onnx
