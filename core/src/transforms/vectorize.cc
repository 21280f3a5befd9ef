// A batched tensor reports one example's shape, and holds all the examples on a new axis 0.
#include "core/internal/check.h"
#include "core/internal/row_ops.h"
#include "core/internal/trace.h"
#include "nestrnn/core/ops.h"

namespace nestrnn::internal {
namespace {

Tensor repeated(const Tensor& x, int64_t size) {
  return broadcast_to(x, x.shape().with_axis(0, size));
}

// The fallback for an op with no batching rule. If there are no examples, it runs one example of
// zeros to learn the result shapes.
Results loop_over_examples(const Op& op, const Batch& batch) {
  std::vector<std::vector<Tensor>> rows;
  for (const Tensor& x : batch.all()) {
    rows.push_back(batch.size > 0
                       ? unstack(x)
                       : std::vector{zeros(x.shape().without_axis(0), x.dtype(), x.device())});
  }
  std::vector<std::vector<Tensor>> columns;
  for (size_t example = 0; example < rows[0].size(); ++example) {
    std::vector<Tensor> in;
    in.reserve(rows.size());
    for (const std::vector<Tensor>& row : rows) in.push_back(row[example]);
    const Results out = op.run(in);
    columns.resize(out.size());
    for (size_t i = 0; i < out.size(); ++i) columns[i].push_back(out[i]);
  }
  Results results;
  for (const std::vector<Tensor>& column : columns)
    results.push_back(slice(stack(column), 0, 0, batch.size));
  return results;
}

class BatchingTransform final : public Transform {
 public:
  BatchingTransform(int64_t size, bool may_loop, bool is_part)
      : size_(size), may_loop_(may_loop), is_part_(is_part) {}

  bool is_part() const { return is_part_; }

  bool batches() const override { return true; }

  Tensor enter(const Tensor& rows) { return wrap(rows, rows.shape().without_axis(0), 0); }

  Tensor leave(const Tensor& result) const {
    const Tracer* tracer = own(result);
    return (tracer != nullptr ? tracer->value : repeated(result, size_)).contiguous();
  }

  Results apply(const Op& op, Inputs in) override {
    std::vector<Tensor> values;
    std::vector<bool> batched;
    for (const Tensor& tensor : in) {
      const Tracer* tracer = own(tensor);
      values.push_back(tracer != nullptr ? tracer->value : tensor);
      batched.push_back(tracer != nullptr);
    }
    if (!op.batch && !may_loop_) {
      fail(ErrorCode::unsupported, "{} has no batching rule, and fallback_to_while_loop is off",
           op.name);
    }
    const Batch batch{values, std::move(batched), size_};
    Results out = op.batch ? op.batch(batch) : loop_over_examples(op, batch);
    for (Tensor& tensor : out) tensor = enter(tensor);
    return out;
  }

 private:
  int64_t size_;
  bool may_loop_;
  bool is_part_;
};

// Null for a plain tensor.
std::shared_ptr<Transform> transform_of(const Tensor& x) {
  if (!is_traced(x)) return nullptr;
  return static_cast<const Transform::Tracer*>(TensorAccess::body(x).owner.get())->transform;
}

Tensor across(const std::shared_ptr<const BatchingTransform>& map, const Tensor& x) {
  const std::shared_ptr<Transform> own = transform_of(x);
  if (own == nullptr || own->level() <= map->level()) return map->leave(x);
  return trace_one({.name = "a reduction across the iterations of an outer pfor",
                    .run = [=](Inputs in) { return across(map, in[0]); },
                    .batch = [=](const Batch& b) { return swap_axes(across(map, b.in[0]), 0, 1); }},
                   {x});
}

}  // namespace

Tensor Batch::all(size_t input) const {
  return batched[input] ? in[input] : repeated(in[input], size);
}

std::vector<Tensor> Batch::all() const {
  std::vector<Tensor> result;
  result.reserve(in.size());
  for (size_t i = 0; i < in.size(); ++i) result.push_back(all(i));
  return result;
}

std::vector<Tensor> Batch::aligned(int rank) const {
  for (size_t i = 0; i < in.size(); ++i) rank = std::max(rank, in[i].rank() - (batched[i] ? 1 : 0));
  std::vector<Tensor> result(in.begin(), in.end());
  for (size_t i = 0; i < in.size(); ++i) {
    while (batched[i] && result[i].rank() <= rank) result[i] = expand_dims(result[i], 1);
  }
  return result;
}

Results vectorize(const std::function<Results(Inputs)>& function, Inputs in, int64_t size,
                  bool may_loop, bool is_part) {
  const TransformScope transforming;
  const auto map = std::make_shared<BatchingTransform>(size, may_loop, is_part);
  const Ending ending(*map);
  std::vector<Tensor> example;
  for (const Tensor& rows : in)
    example.push_back(rows.shape(0) == size ? map->enter(rows) : squeeze(rows, 0));
  Results results = function(example);
  for (Tensor& result : results) {
    if (result.defined()) result = map->leave(result);
  }
  return results;
}

Tensor across_examples(const Tensor& index, const Tensor& x) {
  const auto map = std::dynamic_pointer_cast<const BatchingTransform>(transform_of(index));
  require(map != nullptr && !map->has_ended(),
          "expected the index of a pfor that is running, or a row of a vectorized_map, got {}",
          index);
  require(!map->is_part(),
          "a reduction needs all the iterations at once; leave parallel_iterations and per_example "
          "unset");
  require(x.defined(), "expected a tensor, got None");
  return across(map, x);
}

}  // namespace nestrnn::internal
