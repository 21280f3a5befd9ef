// Functions that transform other functions. They compose with each other, and with every op, cell
// and loop. The values that they pass to a function belong to the calling thread.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <utility>

#include "nestrnn/core/tensor.h"
#include "nestrnn/nest/nest.h"

namespace nestrnn {

/// The result of `value_and_grad`.
struct ValueAndGrad {
  Tensor value;  ///< What the function returned.

  /// In the structure of the parameters, with None for a leaf that is None or not floating-point.
  Nest<Tensor> gradients;
};

/// Calls `function`, which returns one float, and computes its gradient with respect to each
/// parameter. Any other tensor that it uses is a constant, for which no gradient is computed. To
/// train weights, build the cell inside `function`.
ValueAndGrad value_and_grad(const std::function<Tensor(const Nest<Tensor>&)>& function,
                            const Nest<Tensor>& parameters);

/// The same values, through which no gradient flows.
Nest<Tensor> stop_gradient(const Nest<Tensor>& nest);

/// Options for `vectorized_map`, `jacobian` and `batch_jacobian`.
struct VectorizedMapOptions {
  /// If true, an op with no batching rule loops over the examples. If false, it is an error.
  bool fallback_to_while_loop = true;

  /// The most examples in one run of the function, to bound memory; at least 2. By default, all.
  std::optional<int64_t> parallel_iterations{};
};

/// Stacks `function(row)` for each row of a nest of [N, ...]; a leaf with one row is broadcast. The
/// function runs once, on traced values that stand for all the rows, so it can't read their
/// elements.
Nest<Tensor> vectorized_map(const std::function<Nest<Tensor>(const Nest<Tensor>&)>& function,
                            const Nest<Tensor>& elements, const VectorizedMapOptions& options = {});

/// Options for `pfor`.
struct PforOptions {
  bool fallback_to_while_loop = true;            ///< As in VectorizedMapOptions.
  std::optional<int64_t> parallel_iterations{};  ///< As in VectorizedMapOptions.
  Device device{};                               ///< The device of the loop index.
};

/// Like `vectorized_map`, over an int64 scalar index from 0 to `iterations - 1`.
Nest<Tensor> pfor(const std::function<Nest<Tensor>(const Tensor&)>& body, int64_t iterations,
                  const PforOptions& options = {});

/// Lets the body of a `pfor` reduce a value across all the iterations. Each result is the same in
/// every iteration. The loop may not have `parallel_iterations` below its length.
class PforConfig {
 public:
  /// From the index that the body is given, or a row that `vectorized_map` gives its function.
  explicit PforConfig(Tensor index) : index_(std::move(index)) {}

  /// Always throws. An integer index comes from a `for_loop`, whose iterations can't see each
  /// other.
  explicit PforConfig(int64_t index);

  /// x from each iteration, stacked on a new axis 0.
  Tensor reduce_concat(const Tensor& x) const;
  /// The sum of x over all the iterations.
  Tensor reduce_sum(const Tensor& x) const;
  /// The mean of x over all the iterations.
  Tensor reduce_mean(const Tensor& x) const;

  /// Applies `reduce_concat` to each leaf of `values`, and calls `function` on the result.
  Nest<Tensor> reduce(const std::function<Nest<Tensor>(const Nest<Tensor>&)>& function,
                      const Nest<Tensor>& values) const;

 private:
  Tensor index_;
};

/// The derivative of each element of y = `function(inputs)` with respect to each element of each
/// input. A leaf has y's shape followed by its input's, or is None for an input that is not
/// floating-point. The function runs once to find y's shape, and once more for each chunk of
/// `parallel_iterations` elements of y.
Nest<Tensor> jacobian(const std::function<Tensor(const Nest<Tensor>&)>& function,
                      const Nest<Tensor>& inputs, const VectorizedMapOptions& options = {});

/// The Jacobian of each row of a batch, if row b of y depends only on row b of the inputs. For y
/// [B, Y...] and an input [B, X...], a leaf is [B, Y..., X...].
Nest<Tensor> batch_jacobian(const std::function<Tensor(const Nest<Tensor>&)>& function,
                            const Nest<Tensor>& inputs, const VectorizedMapOptions& options = {});

}  // namespace nestrnn
