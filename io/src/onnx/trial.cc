#include "io/src/onnx/trial.h"

#include <algorithm>

#include "core/internal/budgets.h"
#include "io/src/onnx/probing.h"

namespace nestrnn::internal::onnx {
namespace {

constexpr double kTolerance = 1e-5;

Tensor in_order_of_size(const std::vector<Tensor>& parts) {
  std::vector<Tensor> flat(parts.size());
  std::ranges::transform(parts, flat.begin(), [](const Tensor& x) {
    return reshape(cast(x, DType::float64), {x.size()});
  });
  const Tensor all = concat(flat, 0);
  return top_k(all, all.size()).values;
}

bool join_along(const std::vector<Tensor>& chunks, const Tensor& whole, int axis) {
  const auto fits = [&](const Tensor& chunk) {
    return chunk.rank() == whole.rank() &&
           chunk.shape().without_axis(axis) == whole.shape().without_axis(axis);
  };
  return std::ranges::all_of(chunks, fits) && agree(concat(chunks, axis), whole, kTolerance);
}

}  // namespace

Trial run_trial(const Translation& translation, const std::vector<Tensor>& inputs) {
  Trial trial;
  Frame frame;
  frame.watcher = [&](const Call& call, bool has_run) {
    const BoundNode& step = call.step();
    if (step.node < 0) return;
    if (has_run) {
      for (const int slot : step.outputs)
        trial.given[step.node].push_back(slot != kNoSlot ? frame.slots[slot].tensor : Tensor());
    } else {
      for (size_t i = 0; i < call.size(); ++i) trial.taken[step.node].push_back(call[i]);
    }
  };
  Values values;
  for (const Tensor& input : inputs) values.emplace_back(Value{input});
  evaluate_model(translation, frame, values);
  for (const Value& value : values) trial.outputs.push_back(value.tensor);
  return trial;
}

std::vector<Tensor> random_inputs(const std::vector<ValueProto>& inputs, const TimeAxes& time,
                                  int64_t steps, int64_t others) {
  Random random(0);
  std::vector<Tensor> values;
  for (const ValueProto& input : inputs) {
    Shape shape = input.spec.shape();
    std::ranges::replace(shape, kUnknown, others);
    if (const std::optional<int> axis = time[values.size()]) shape[*axis] = steps;
    values.push_back(random_input(random, shape, input.spec.dtype()));
  }
  return values;
}

bool keeps_any_length(const BoundNode& step, const std::vector<Tensor>& inputs,
                      const Shape& shorter) {
  constexpr int64_t kFarLonger = int64_t{1} << 24;
  const auto is_constant = [](const Source& source) { return source.slot == kNoSlot; };
  if (!std::ranges::all_of(std::span(step.inputs).subspan(1), is_constant)) return true;
  Shape shape = inputs[0].shape();
  for (int axis = 0; axis < std::min(shape.rank(), shorter.rank()); ++axis) {
    if (shape[axis] != shorter[axis]) shape[axis] *= kFarLonger;
  }
  const auto size_for = [&](const Shape& given) {
    BoundNode alone = step;
    alone.inputs[0] = {{broadcast_to(zeros({}, inputs[0].dtype()), given)}};
    Frame frame;
    Call call(alone, frame);
    return alone.function(call).size();
  };
  const MemoryBudget budget(0);
  try {
    return size_for(shape) / kFarLonger >= size_for(inputs[0].shape());
  } catch (const Error&) {
    return true;  // a negative step, which copies; the trial has judged its order
  }
}

bool makes_up(const std::vector<Tensor>& chunks, const Tensor& whole, bool in_order) {
  if (chunks.back().shape() == whole.shape()) return agree(chunks.back(), whole, kTolerance);
  for (int axis = 0; axis < whole.rank(); ++axis) {
    if (join_along(chunks, whole, axis)) return true;
  }
  return !in_order && agree(in_order_of_size(chunks), in_order_of_size({whole}), kTolerance);
}

}  // namespace nestrnn::internal::onnx
