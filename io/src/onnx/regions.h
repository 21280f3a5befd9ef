// Records nodes whose work depends on the data, such as an If on a computed condition.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "graph/internal/recording.h"
#include "io/src/onnx/evaluate.h"

namespace nestrnn::internal::onnx {

/// The recorded values that a node and its subgraphs read. A subgraph is recorded as a program of
/// its own, which takes these values as inputs.
class Captures {
 public:
  explicit Captures(const Call& call);

  const std::vector<Tensor>& tensors() const { return tensors_; }

  /// Evaluates `body` on `inputs`, with `replacements` instead of the captured tensors.
  Results evaluate(const BoundGraph& body, Inputs inputs, Inputs replacements) const;

 private:
  void bind(Inputs tensors) const;

  Frame& frame_;
  std::vector<int> slots_;
  std::vector<Tensor> tensors_;
};

/// Sets the node's outputs to those of a region that evaluates it eagerly, a stream at a time.
/// `results` has a spec for each output that is wanted.
void record_as_region(const Call& call, std::string reason, std::span<const TensorSpec> results);

}  // namespace nestrnn::internal::onnx
