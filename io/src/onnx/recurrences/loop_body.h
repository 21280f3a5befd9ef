#pragma once

#include "io/src/onnx/recurrences/facts.h"

namespace nestrnn::internal::onnx::recurrences {

/// The body of a Loop or Scan, with the facts of one iteration.
class LoopBody {
 public:
  /// One for each output of the node.
  struct Result {
    const Fact* next = nullptr;      // what an iteration gives
    const Fact* first = nullptr;     // what a carried value starts as; null for a stacked one
    const Fact* previous = nullptr;  // what an iteration gets; `first` if it never changes
    int64_t axis = 0;                // along which it is stacked
    bool is_reverse = false;
  };

  /// Null if the node and its body don't fit each other.
  static std::unique_ptr<LoopBody> of(const NodeProto& node, Facts& outer);

  LoopBody(const NodeProto& node, const GraphProto& graph, Facts& outer);

  const std::vector<Result>& results() const { return results_; }
  bool is_reverse() const { return is_reverse_; }

  /// Whether the sequence comes from outside the loop, and the iterations take each of its steps
  /// once.
  bool visits_all(const TimeSlice& time_slice) const;

 private:
  bool bind();
  bool bind_scanned(size_t carried);
  bool runs_for(Dim steps) const;

  const NodeProto& node_;
  const GraphProto& graph_;
  Facts& outer_;
  std::vector<const NodeProto*> nodes_;
  Facts facts_;
  std::vector<Result> results_;
  bool is_reverse_ = false;
};

}  // namespace nestrnn::internal::onnx::recurrences
