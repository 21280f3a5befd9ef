#include "rnn/src/row_function.h"

#include <algorithm>

#include "core/internal/tensor_access.h"
#include "nestrnn/nest/small_vector.h"

namespace nestrnn::internal {

RowFunction::RowFunction(graph::Function function, std::string name)
    : plans_(std::move(function), {}, std::move(name), {.has_streams = true}) {}

Results RowFunction::operator()(Inputs inputs, graph::Executor& executor) const {
  const int64_t rows = inputs[0].shape(0);
  if (rows == 0 || !inputs[0].device().is_cpu() || is_transforming() || any_traced(inputs))
    return plans_.function()(inputs);
  detail::SmallVector<TensorSpec, 8> specs;
  for (const Tensor& x : inputs)
    specs.emplace_back(x.shape().without_axis(0).with_axis(0, 1), x.dtype());
  const std::shared_ptr<const graph::Plan> plan = plans_.prepare(specs, 1);
  if (plan == nullptr) return plans_.function()(inputs);

  detail::SmallVector<Tensor, 8> dense;
  for (const Tensor& x : inputs) dense.emplace_back(x.contiguous());
  Results results;
  for (const graph::Port& port : plan->ports().outputs) {
    results.push_back(
        Tensor::empty(port.spec.shape().without_axis(0).with_axis(0, rows), port.spec.dtype()));
  }
  const auto start_of = [](const Tensor& x, int64_t row) {
    return raw(x) + (x.shape(0) == 1 ? 0 : row * x.strides()[0] * size_of(x.dtype()));
  };
  detail::SmallVector<graph::Ring, 8> from;
  detail::SmallVector<std::byte*, 8> to;
  for (int64_t row = 0; row < rows; ++row) {
    for (const Tensor& x : dense) from.emplace_back(graph::Ring{start_of(x, row)});
    for (const Tensor& x : results) to.emplace_back(start_of(x, row));
  }
  executor.run(*plan, rows, from, to, nullptr);
  return results;
}

}  // namespace nestrnn::internal
