#include "nestrnn/nest/transforms.h"

#include "core/internal/row_ops.h"
#include "core/internal/trace.h"
#include "nest/internal/checks.h"
#include "nest/internal/sequences.h"
#include "nestrnn/core/ops.h"
#include "nestrnn/nest/algorithms.h"

namespace nestrnn {

using namespace internal;

namespace {

using Function = std::function<Nest<Tensor>(const Nest<Tensor>&)>;

Tensor stop_leaf_gradient(const Tensor& x) {
  if (!is_traced(x)) return x;
  return trace_one(broadcasting({.name = "stop_gradient",
                                 .run = [](Inputs in) { return stop_leaf_gradient(in[0]); },
                                 .is_constant = true}),
                   {x});
}

int64_t count_examples(const Nest<Tensor>& elements) {
  const Device device = leading_leaf("elements", elements).device();
  check_rows("elements", elements, kUnknown, device);
  int64_t count = 1;
  for (size_t i = 0; i < elements.leaves().size(); ++i) {
    const int64_t rows = elements.leaves()[i].shape(0);
    if (count == 1) count = rows;
    if (rows != count && rows != 1)
      fail_leaf("elements", elements, i, fmt::format("{} rows, or 1", count));
  }
  return count;
}

Nest<Tensor> map_at_once(const Function& function, const Nest<Tensor>& elements, int64_t count,
                         bool may_loop, bool is_chunk = false) {
  Structure structure;
  const auto on_leaves = [&](Inputs leaves) -> Results {
    const Nest<Tensor> result = function(pack_sequence_as(elements, leaves));
    structure = result.structure();
    return {result.leaves().begin(), result.leaves().end()};
  };
  const Results leaves = vectorize(on_leaves, elements.leaves(), count, may_loop, is_chunk);
  return pack_sequence_as(structure, leaves);
}

Nest<Tensor> map_in_chunks(const Function& function, const Nest<Tensor>& elements,
                           const VectorizedMapOptions& options) {
  require(function != nullptr, "expected a function, got an empty one");
  const int64_t count = count_examples(elements);
  const int64_t chunk = options.parallel_iterations.value_or(std::max<int64_t>(count, 2));
  require(chunk >= 2,
          "expected parallel_iterations of 2 or more, got {}; for one at a time, use for_loop",
          chunk);
  if (count <= chunk) return map_at_once(function, elements, count, options.fallback_to_while_loop);

  std::vector<int64_t> sizes(count / chunk, chunk);
  if (count % chunk > 0) sizes.push_back(count % chunk);
  const auto split_rows = [&](const Tensor& x) {
    return x.shape(0) == count ? split(x, sizes, 0) : std::vector(sizes.size(), x);
  };
  const Nest<std::vector<Tensor>> parts = map_structure(split_rows, elements);
  Nest<std::vector<Tensor>> results;
  for (size_t i = 0; i < sizes.size(); ++i) {
    const Nest<Tensor> part =
        map_structure([&](const std::vector<Tensor>& each) { return each[i]; }, parts);
    const Nest<Tensor> result =
        map_at_once(function, part, sizes[i], options.fallback_to_while_loop, true);
    if (i == 0)
      results = map_structure([](const Tensor&) { return std::vector<Tensor>(); }, result);
    check_structure("the function's result", results.structure(), result.structure());
    for (size_t leaf = 0; leaf < result.leaves().size(); ++leaf)
      results.leaves()[leaf].push_back(result.leaves()[leaf]);
  }
  return map_structure(
      [](const std::vector<Tensor>& each) {
        return each[0].defined() ? concat(each, 0) : Tensor();
      },
      results);
}

// Computes the gradient of each element of y in one pfor. `batch_axes` is 1 for `batch_jacobian`,
// and otherwise 0.
Nest<Tensor> jacobian_of(const std::function<Tensor(const Nest<Tensor>&)>& function,
                         const Nest<Tensor>& inputs, const VectorizedMapOptions& options,
                         int batch_axes) {
  require(function != nullptr, "expected a function, got an empty one");
  const Tensor y = function(stop_gradient(inputs));
  require(y.defined() && is_floating(y.dtype()) && y.rank() >= batch_axes,
          "expected the function to return floats{}, got {}", batch_axes > 0 ? " [B, ...]" : "", y);
  if (batch_axes > 0) check_rows("inputs", inputs, y.shape(0), y.device());
  const Shape example_shape = batch_axes > 0 ? y.shape().without_axis(0) : y.shape();
  const Tensor indices = arange(example_shape.elements(), DType::int64, y.device());
  const auto gradients_of = [&](const Tensor& index) {
    const auto element = [&](const Nest<Tensor>& x) {
      return reduce_sum(where(reshape(equal(indices, index), example_shape), function(x), 0));
    };
    return value_and_grad(element, inputs).gradients;
  };
  const auto arranged = [&](const Tensor& rows) {
    if (!rows.defined()) return rows;
    Shape shape = y.shape();
    for (int axis = 1 + batch_axes; axis < rows.rank(); ++axis) shape.push_back(rows.shape(axis));
    return reshape(swap_axes(rows, 0, batch_axes), shape);
  };
  return map_structure(arranged, map_in_chunks(gradients_of, indices, options));
}

}  // namespace

ValueAndGrad value_and_grad(const std::function<Tensor(const Nest<Tensor>&)>& function,
                            const Nest<Tensor>& parameters) {
  return with_context("value_and_grad", [&] {
    require(function != nullptr, "expected a function, got an empty one");
    const Results results =
        differentiate([&](Inputs leaves) { return function(pack_sequence_as(parameters, leaves)); },
                      parameters.leaves());
    return ValueAndGrad{results[0], pack_sequence_as(parameters, Inputs(results).subspan(1))};
  });
}

Nest<Tensor> stop_gradient(const Nest<Tensor>& nest) {
  return map_structure(stop_leaf_gradient, nest);
}

Nest<Tensor> vectorized_map(const Function& function, const Nest<Tensor>& elements,
                            const VectorizedMapOptions& options) {
  return with_context("vectorized_map", [&] { return map_in_chunks(function, elements, options); });
}

Nest<Tensor> pfor(const std::function<Nest<Tensor>(const Tensor&)>& body, int64_t iterations,
                  const PforOptions& options) {
  return with_context("pfor", [&] {
    require(body != nullptr, "expected a body, got an empty function");
    require(iterations >= 0, "expected 0 or more iterations, got {}", iterations);
    return map_in_chunks(body, arange(iterations, DType::int64, options.device),
                         {options.fallback_to_while_loop, options.parallel_iterations});
  });
}

PforConfig::PforConfig(int64_t /*index*/) {
  fail(ErrorCode::invalid_argument,
       "PforConfig: a loop that takes one iteration at a time can't reduce across them; use pfor");
}

Tensor PforConfig::reduce_concat(const Tensor& x) const {
  return with_context("PforConfig", [&] { return across_examples(index_, x); });
}

Tensor PforConfig::reduce_sum(const Tensor& x) const {
  return nestrnn::reduce_sum(reduce_concat(x), {.axes = {0}});
}

Tensor PforConfig::reduce_mean(const Tensor& x) const {
  return nestrnn::reduce_mean(reduce_concat(x), {.axes = {0}});
}

Nest<Tensor> PforConfig::reduce(const Function& function, const Nest<Tensor>& values) const {
  require(function != nullptr, "PforConfig: expected a function, got an empty one");
  return function(map_structure([&](const Tensor& x) { return reduce_concat(x); }, values));
}

Nest<Tensor> jacobian(const std::function<Tensor(const Nest<Tensor>&)>& function,
                      const Nest<Tensor>& inputs, const VectorizedMapOptions& options) {
  return with_context("jacobian", [&] { return jacobian_of(function, inputs, options, 0); });
}

Nest<Tensor> batch_jacobian(const std::function<Tensor(const Nest<Tensor>&)>& function,
                            const Nest<Tensor>& inputs, const VectorizedMapOptions& options) {
  return with_context("batch_jacobian", [&] { return jacobian_of(function, inputs, options, 1); });
}

}  // namespace nestrnn
