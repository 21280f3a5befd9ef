// What a function can use besides core ops while it is recorded. Its arguments are then
// placeholders with no elements (`is_recorded`), and whatever doesn't depend on them is
// constant-folded.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/internal/packed.h"
#include "core/internal/trace.h"

namespace nestrnn::internal::graph {

/// A function of one stream's tensors, written in core ops. It has no side effects.
using Function = std::function<Results(Inputs)>;

/// Names the node of a model that this thread is evaluating, for plans, profiles and errors. The
/// text must outlive any plan that is recorded.
class NodeScope {
 public:
  explicit NodeScope(std::string_view label);
  ~NodeScope();
  NodeScope(const NodeScope&) = delete;
  NodeScope& operator=(const NodeScope&) = delete;

  static std::string_view current();

 private:
  std::string_view outer_;
};

/// One direction of a fused layer. Its inputs are x [T, B, I], and then lengths [B], h [B, P] and
/// c [B, H], which may each be None. Its results are y [T, B, P], h and, for an LSTM, c.
struct Recurrent {
  std::shared_ptr<const PackedRecurrent> kernel;
  int64_t outputs = 0;  // P
  int64_t cells = 0;    // H for an LSTM, and otherwise 0
  bool reverse = false;
  int64_t weights = 0;  // the multiply-adds of one row and step
};

// Each of the next three functions needs at least one recorded tensor among its arguments.

Results record_recurrent(const Recurrent& layer, Inputs in);

/// Records `condition ? then_branch(operands) : else_branch(operands)`, for a condition of one
/// bool. The branches must use no other recorded value. A branch that always fails throws only when
/// a stream takes it.
Results record_branch(const Tensor& condition, const Function& then_branch,
                      const Function& else_branch, Inputs operands);

/// Records a region: a function that runs eagerly, one stream at a time, and whose results always
/// have the given specs.
Results record_region(Function function, std::string reason, Inputs in,
                      std::span<const TensorSpec> results);

/// Shape inference: the specs of `function`'s results for inputs of these specs, without running it
/// on data.
std::vector<TensorSpec> result_specs(const Function& function, std::span<const TensorSpec> in);

}  // namespace nestrnn::internal::graph
