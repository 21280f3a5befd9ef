// Loops and branches over nests of tensors. Loop-carried values must keep their structure, dtypes
// and shapes: a changed dtype is a type_mismatch, and any other change is an invalid_argument.
#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <optional>
#include <utility>

#include "nestrnn/core/creation.h"
#include "nestrnn/core/spec.h"
#include "nestrnn/nest/nest.h"

namespace nestrnn {

/// A parameter or result that takes a bool, or a bool tensor of one element. Only its constructors
/// are part of the supported API.
class Predicate {
 public:
  /// From a bool tensor of one element, which is checked when it is used.
  Predicate(Tensor value) : value_(std::move(value)) {}
  /// From a bool. Numbers and pointers don't convert.
  template <std::same_as<bool> Bool>
  Predicate(Bool value) : value_(full({}, value, DType::boolean)) {}

  /// The condition as a tensor.
  const Tensor& value() const { return value_; }

 private:
  Tensor value_;
};

/// Options for `while_loop`.
struct WhileLoopOptions {
  /// Specs that the values must fit, instead of keeping their initial shapes, so they may grow.
  std::optional<Nest<TensorSpec>> shape_invariants{};

  /// As in TensorFlow: the loop ends after this many iterations. Unlike reaching a `max_iterations`
  /// limit, that is not an error.
  std::optional<int64_t> maximum_iterations{};
};

/// While `condition(values)` holds, `values = body(values)`.
Nest<Tensor> while_loop(const std::function<Predicate(const Nest<Tensor>&)>& condition,
                        const std::function<Nest<Tensor>(const Nest<Tensor>&)>& body,
                        Nest<Tensor> values, const WhileLoopOptions& options = {});

/// Options for `cond`.
struct CondOptions {
  /// Runs both branches, and throws type_mismatch if their structures or dtypes differ.
  bool check_branches = false;
};

/// The result of the branch that `predicate` chooses. If the predicate differs between the examples
/// of a `vectorized_map`, both branches run on every example, so neither may throw for any.
Nest<Tensor> cond(const Predicate& predicate, const std::function<Nest<Tensor>()>& if_true,
                  const std::function<Nest<Tensor>()>& if_false, const CondOptions& options = {});

/// Options for `scan`.
struct ScanOptions {
  /// The initial accumulator. If None, the first row is used, so there must be at least one.
  Nest<Tensor> initializer{};

  /// Goes from the last row to the first. Results stay aligned with their rows.
  bool reverse = false;
};

/// `accumulator = step(accumulator, row)` for each row of a nest of [N, ...]. Row i of the result
/// is the accumulator after row i.
Nest<Tensor> scan(const std::function<Nest<Tensor>(const Nest<Tensor>& accumulator,
                                                   const Nest<Tensor>& row)>& step,
                  const Nest<Tensor>& elements, const ScanOptions& options = {});

/// Options for `for_loop`.
struct ForLoopOptions {
  /// Specs that each result must fit. Required for zero iterations, to give the result's shape.
  std::optional<Nest<TensorSpec>> result_spec{};

  /// The device of the empty result of zero iterations.
  Device device{};
};

/// Stacks `body(0)` to `body(iterations - 1)`.
Nest<Tensor> for_loop(const std::function<Nest<Tensor>(int64_t)>& body, int64_t iterations,
                      const ForLoopOptions& options = {});

}  // namespace nestrnn
