// Functions that transform other functions. They compose with each other, and with every op, cell
// and loop. The values that they pass to a function belong to the calling thread.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>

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

}  // namespace nestrnn
