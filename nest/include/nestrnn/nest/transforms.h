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

struct ValueAndGrad {
  Tensor value;

  /// Like the parameters, with None for a leaf that is None or is not of floats.
  Nest<Tensor> gradients;
};

/// Calls `function`, which returns one float, and finds its gradient for each parameter. Whatever
/// else it uses is constant, and costs no gradient. To train weights, build the cell inside it.
ValueAndGrad value_and_grad(const std::function<Tensor(const Nest<Tensor>&)>& function,
                            const Nest<Tensor>& parameters);

/// The same values, through which no gradient flows.
Nest<Tensor> stop_gradient(const Nest<Tensor>& nest);

struct VectorizedMapOptions {
  /// Whether an op with no batching rule takes the examples one by one, or is an error.
  bool fallback_to_while_loop = true;

  /// The most examples in one run of the function, to bound memory; at least 2. By default, all.
  std::optional<int64_t> parallel_iterations{};
};

/// Stacks `function(row)` for each row of a nest of [N, ...], in which a leaf with one row serves
/// for all. The function runs once, on values that stand for all the rows, so it can't read them.
Nest<Tensor> vectorized_map(const std::function<Nest<Tensor>(const Nest<Tensor>&)>& function,
                            const Nest<Tensor>& elements, const VectorizedMapOptions& options = {});

struct PforOptions {
  bool fallback_to_while_loop = true;
  std::optional<int64_t> parallel_iterations{};
  Device device{};  ///< Where the index is.
};

/// The same, over an int64 scalar from 0 to `iterations - 1`.
Nest<Tensor> pfor(const std::function<Nest<Tensor>(const Tensor&)>& body, int64_t iterations,
                  const PforOptions& options = {});

/// Lets the body of a `pfor` reduce a value across all the iterations. Each result is the same in
/// every iteration. The loop may not have `parallel_iterations` below its length.
class PforConfig {
 public:
  /// From the index that the body is given, or a row that `vectorized_map` gives its function.
  explicit PforConfig(Tensor index) : index_(std::move(index)) {}

  /// Throws: the iterations of a `for_loop`, whose index this is, can't see each other.
  explicit PforConfig(int64_t index);

  /// x from each iteration, stacked on a new axis 0.
  Tensor reduce_concat(const Tensor& x) const;
  Tensor reduce_sum(const Tensor& x) const;
  Tensor reduce_mean(const Tensor& x) const;

  /// `function` of the nest in which each leaf is stacked so.
  Nest<Tensor> reduce(const std::function<Nest<Tensor>(const Nest<Tensor>&)>& function,
                      const Nest<Tensor>& values) const;

 private:
  Tensor index_;
};

/// The derivative of each element of y = `function(inputs)` by each element of each input: a leaf
/// has y's shape and then its input's, or is None for an input that is not of floats. The function
/// runs once for y's shape, and once more for each chunk of `parallel_iterations` elements of y.
Nest<Tensor> jacobian(const std::function<Tensor(const Nest<Tensor>&)>& function,
                      const Nest<Tensor>& inputs, const VectorizedMapOptions& options = {});

/// The same for each row of a batch, if row b of y depends on row b of the inputs alone. For y
/// [B, Y...] and an input [B, X...], a leaf is [B, Y..., X...].
Nest<Tensor> batch_jacobian(const std::function<Tensor(const Nest<Tensor>&)>& function,
                            const Nest<Tensor>& inputs, const VectorizedMapOptions& options = {});

}  // namespace nestrnn
