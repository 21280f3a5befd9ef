// Reverse-mode differentiation. The tape is flat, so a long sequence needs no deep recursion.
#include <deque>
#include <utility>

#include "core/internal/check.h"
#include "core/internal/flush_denormals.h"
#include "core/internal/row_ops.h"
#include "core/internal/trace.h"
#include "nestrnn/core/ops.h"

namespace nestrnn::internal {
namespace {

constexpr int64_t kUntracked = -1;

// Undoes broadcasting.
Tensor sum_to(const Tensor& gradient, const Shape& shape) {
  if (gradient.shape() == shape) return gradient;
  Axes axes;
  for (int axis = -gradient.rank(); axis < 0; ++axis) {
    if (-axis > shape.rank() || shape[axis] != gradient.shape(axis)) axes.push_back(axis);
  }
  return reshape(reduce_sum(gradient, {axes}), shape);
}

// The dense sum of the sparse gradients along this axis, or None if there are none.
Tensor densify(const std::vector<SparseGradient>& sparse_gradients, int axis, const Shape& shape) {
  std::vector<Tensor> indices;
  std::vector<Tensor> values;
  for (const SparseGradient& sparse : sparse_gradients) {
    if (sparse.axis != axis) continue;
    Shape flat = shape;
    flat[axis] = sparse.indices.size();
    indices.push_back(cast(reshape(sparse.indices, {flat[axis]}), DType::int64));
    values.push_back(reshape(sparse.values, flat));
  }
  return values.empty() ? Tensor()
                        : scatter_add(concat(values, axis), concat(indices, 0), axis, shape);
}

class Tape final : public Transform {
 public:
  bool batches() const override { return false; }

  void end() override {
    Transform::end();
    records_.clear();
    slots_.clear();
  }

  // A tensor that is not floating-point has no gradient to follow.
  Tensor watch(const Tensor& value) {
    if (!value.defined() || !is_floating(value.dtype())) return value;
    slots_.push_back({value.shape(), value.dtype(), value.device()});
    return wrap(value, value.shape(), std::ssize(slots_) - 1);
  }

  Tensor unwrap(const Tensor& tensor) const {
    const Tracer* tracer = own(tensor);
    return tracer != nullptr ? tracer->value : tensor;
  }

  Results apply(const Op& op, Inputs in) override {
    Record record{op.name, op.gradient};
    for (const Tensor& tensor : in) {
      record.in.push_back(unwrap(tensor));
      record.in_slots.push_back(slot_of(tensor));
    }
    Results out = op.run(record.in);
    if (has_ended() || op.is_constant || out.empty() || !is_floating(out[0].dtype())) return out;
    if (op.keeps != Keeps::inputs && op.keeps != Keeps::both) record.in.clear();
    if (op.keeps == Keeps::outputs || op.keeps == Keeps::both) record.out = out;
    record.first_out_slot = std::ssize(slots_);
    records_.push_back(std::move(record));
    for (Tensor& tensor : out) tensor = watch(tensor);
    return out;
  }

  // Consumes the tape from its end, and leaves the gradients of the parameters in their slots.
  void run_backward(const Tensor& value) {
    const FlushDenormals flush;
    add_gradient(slot_of(value), full(value.shape(), 1, value.dtype(), value.device()));
    for (; !records_.empty(); records_.pop_back()) {
      const Record& record = records_.back();
      const auto first = slots_.begin() + record.first_out_slot;
      if (std::any_of(first, slots_.end(), [](const Slot& slot) { return slot.is_reached(); }))
        backpropagate(record);
      slots_.erase(first, slots_.end());
    }
  }

  Tensor gradient_of(const Tensor& watched) const {
    const int64_t slot = slot_of(watched);
    return slot == kUntracked ? Tensor() : slots_[slot].total().contiguous();
  }

 private:
  struct Slot {
    Shape shape;
    DType dtype;
    Device device;
    Tensor gradient{};
    std::vector<SparseGradient> sparse_gradients{};

    bool is_reached() const { return gradient.defined() || !sparse_gradients.empty(); }

    Tensor total() const {
      Tensor sum = gradient;
      for (int axis = 0; !sparse_gradients.empty() && axis < shape.rank(); ++axis)
        sum = add_defined(sum, densify(sparse_gradients, axis, shape));
      return sum.defined() ? sum : zeros(shape, dtype, device);
    }
  };

  // Its outputs have the slots from `first_out_slot` to those of the next record.
  struct Record {
    std::string_view name;
    std::function<Results(const Backward&)> rule;
    std::vector<Tensor> in{};
    std::vector<Tensor> out{};
    std::vector<int64_t> in_slots{};
    int64_t first_out_slot = 0;
  };

  int64_t slot_of(const Tensor& tensor) const {
    const Tracer* tracer = own(tensor);
    return tracer != nullptr ? tracer->slot : kUntracked;
  }

  void add_gradient(int64_t index, const Tensor& gradient) {
    if (index == kUntracked) return;
    Slot& slot = slots_[index];
    slot.gradient = add_defined(slot.gradient, sum_to(gradient, slot.shape));
  }

  void backpropagate(const Record& record) {
    if (!record.rule)
      fail(ErrorCode::unsupported, "{} has no gradient; put stop_gradient around its inputs",
           record.name);
    std::vector<Tensor> output_gradients;
    for (auto slot = slots_.begin() + record.first_out_slot; slot != slots_.end(); ++slot)
      output_gradients.push_back(slot->total());
    std::vector<SparseGradient> unwanted;
    std::vector<SparseGradient>& sparse_gradients =
        record.in_slots[0] != kUntracked ? slots_[record.in_slots[0]].sparse_gradients : unwanted;
    const Results input_gradients =
        record.rule({record.in, record.out, output_gradients, record.in_slots, sparse_gradients});
    for (size_t i = 0; i < input_gradients.size(); ++i)
      add_gradient(record.in_slots[i], input_gradients[i]);
  }

  std::deque<Record> records_;
  std::deque<Slot> slots_;
};

// The calls of `differentiate` that are running on this thread, the innermost first.
class DifferentiateScope {
 public:
  explicit DifferentiateScope(Inputs parameters)
      : parameters_(parameters), outer_(std::exchange(innermost, this)) {}
  ~DifferentiateScope() { innermost = outer_; }
  DifferentiateScope(const DifferentiateScope&) = delete;
  DifferentiateScope& operator=(const DifferentiateScope&) = delete;

  static bool any_has(const Tensor& tensor) {
    const auto is_it = [&](const Tensor& parameter) { return parameter.is(tensor); };
    for (const DifferentiateScope* call = innermost; call != nullptr; call = call->outer_) {
      if (std::ranges::any_of(call->parameters_, is_it)) return true;
    }
    return false;
  }

 private:
  static inline constinit thread_local const DifferentiateScope* innermost = nullptr;

  Inputs parameters_;
  const DifferentiateScope* outer_;
};

}  // namespace

bool is_being_differentiated(const Tensor& tensor) { return DifferentiateScope::any_has(tensor); }

Results differentiate(const std::function<Tensor(Inputs)>& function, Inputs parameters) {
  const auto tape = std::make_shared<Tape>();
  const Ending ending(*tape);
  const TransformScope transforming;
  const DifferentiateScope call(parameters);
  std::vector<Tensor> watched;
  for (const Tensor& parameter : parameters) watched.push_back(tape->watch(parameter));
  const Tensor value = function(watched);
  require(value.defined() && value.size() == 1 && is_floating(value.dtype()),
          "expected the function to return one float, got {}", value);
  tape->run_backward(value);
  Results results{tape->unwrap(value)};
  for (const Tensor& parameter : watched) results.push_back(tape->gradient_of(parameter));
  return results;
}

}  // namespace nestrnn::internal
