#include "core/internal/trace.h"

#include <atomic>

#include "core/internal/check.h"
#include "nestrnn/core/ops.h"

namespace nestrnn::internal {
namespace {

std::atomic<int64_t> next_level{0};
constinit thread_local int open_transforms = 0;

const Transform::Tracer* tracer_of(const Tensor& tensor) {
  if (!is_traced(tensor)) return nullptr;
  const auto* tracer =
      static_cast<const Transform::Tracer*>(TensorAccess::body(tensor).owner.get());
  require(!tracer->transform->batches() || !tracer->transform->has_ended(),
          "a batched value was used after its vectorized_map had ended; return it from the "
          "function instead");
  return tracer;
}

const Tensor& innermost(const Tensor& tensor) {
  const Tensor* inner = &tensor;
  while (const Transform::Tracer* tracer = tracer_of(*inner)) {
    if (tracer->transform->records())
      throw Unrecordable("it needs the value of " + describe(tensor) +
                         ", which depends on the data, as item, data and to_vector do");
    inner = &tracer->value;
  }
  return *inner;
}

}  // namespace

TransformScope::TransformScope() { ++open_transforms; }
TransformScope::~TransformScope() { --open_transforms; }
bool is_transforming() { return open_transforms > 0; }

Transform::Transform() : level_(next_level++) {}

const Transform::Tracer* Transform::own(const Tensor& tensor) const {
  const Tracer* tracer = tracer_of(tensor);
  return tracer != nullptr && tracer->transform.get() == this ? tracer : nullptr;
}

Tensor Transform::wrap(const Tensor& value, const Shape& shape, int64_t slot) {
  return wrapper(value, shape, std::make_shared<Tracer>(Tracer{shared_from_this(), value, slot}));
}

Results trace(const Op& op, Inputs in) {
  Transform* top = nullptr;
  for (const Tensor& tensor : in) {
    const Transform::Tracer* tracer = tracer_of(tensor);
    if (tracer != nullptr && (top == nullptr || tracer->transform->level() > top->level()))
      top = tracer->transform.get();
  }
  return top != nullptr ? top->apply(op, in) : op.run(in);
}

Op broadcasting(Op op) {
  op.batch = [run = op.run](const Batch& batch) { return run(batch.aligned()); };
  return op;
}

bool is_batched(const Tensor& tensor) {
  const Transform::Tracer* tracer = tracer_of(tensor);
  return tracer != nullptr && (tracer->transform->batches() || is_batched(tracer->value));
}

bool is_recorded(const Tensor& tensor) {
  const Transform::Tracer* tracer = tracer_of(tensor);
  return tracer != nullptr && tracer->transform->records();
}

Tensor all_examples(const Tensor& tensor) { return innermost(tensor); }

const Tensor& value_of(const Tensor& tensor) {
  require(!is_batched(tensor),
          "can't read {} on the host inside vectorized_map: it has a value for each example",
          tensor);
  return innermost(tensor);
}

Tensor add_defined(const Tensor& a, const Tensor& b) {
  if (a.defined() && b.defined()) return a + b;
  return a.defined() ? a : b;
}

bool any_true(const Tensor& flags) {
  const Tensor all = all_examples(flags);
  return (all.size() == 1 ? all : reduce_any(all)).item<bool>();
}

void fail_traced(const Tensor& tensor) {
  value_of(tensor);
  fail(ErrorCode::unsupported,
       "this can't take {}, which value_and_grad is following; use stop_gradient", tensor);
}

}  // namespace nestrnn::internal
