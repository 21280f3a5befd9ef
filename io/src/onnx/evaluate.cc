#include "io/src/onnx/evaluate.h"

#include "core/internal/budgets.h"
#include "core/internal/check.h"
#include "graph/internal/recording.h"

namespace nestrnn::internal::onnx {
namespace {

Value fetch(const Source& source, Frame& frame) {
  if (source.slot == kNoSlot) return source.constant;
  Value& value = frame.slots[source.slot];
  return source.is_last_use ? std::move(value) : value;
}

// Matmuls and convolutions count their own work. This covers all other nodes, of which a loop may
// run any number.
double elements_written(const BoundNode& step, const Frame& frame) {
  double elements = 0;
  for (const int slot : step.outputs) {
    const Tensor* y = slot == kNoSlot ? nullptr : &frame.slots[slot].tensor;
    if (y != nullptr && y->defined() && TensorAccess::body(*y).base == nullptr)
      elements += static_cast<double>(y->size());
  }
  return elements;
}

}  // namespace

void count_unrolled(Frame& frame, int64_t nodes) {
  constexpr int64_t kMaxUnrolledNodes = 50'000;  // beyond this, compiling costs more than it saves
  Deadline::check();
  frame.unrolled_nodes += frame.is_recording ? nodes : 0;
  if (frame.unrolled_nodes > kMaxUnrolledNodes)
    throw Unrecordable(fmt::format("the loops unroll to more than {} nodes", kMaxUnrolledNodes));
}

// On a GPU, arithmetic on shapes stays on the host, until it meets a float or a tensor there.
Call::Call(const BoundNode& step, Frame& frame) : step_(step), frame_(frame) {
  if (frame.device.is_cpu()) return;
  const size_t count = std::min(size(), step.data_inputs);
  bool needs_gpu = false;
  for (size_t i = 0; i < count; ++i) {
    const Tensor& x = value(i).tensor;
    needs_gpu = needs_gpu || (x.defined() && (is_floating(x.dtype()) || !x.device().is_cpu()));
  }
  for (size_t i = 0; i < count && needs_gpu; ++i) {
    const Tensor& x = value(i).tensor;
    moved_.emplace_back(x.defined() ? x.to(frame.device) : x);
  }
}

Value Call::take(size_t i) { return fetch(step_.inputs[i], frame_); }

void evaluate_node(const BoundNode& step, Frame& frame) {
  Deadline::check();
  Call call(step, frame);
  if (Tensor first = step.function(call); first.defined()) call.set(0, {std::move(first)});
  if (frame.watcher != nullptr) frame.watcher->after(call);
  if (!frame.is_recording) WorkBudget::spend(elements_written(step, frame));
  for (const int slot : step.releases) frame.slots[slot] = {};
}

void evaluate(const BoundGraph& graph, Frame& frame, Values& values) {
  for (size_t i = 0; const int slot : graph.inputs) {
    Value& value = values[i++];
    if (slot != kNoSlot) frame.slots[slot] = std::move(value);
  }
  values = {};
  if (frame.watcher != nullptr) frame.watcher->begin(graph);
  for (const BoundNode& step : graph.steps) {
    const graph::NodeScope scope(step.label);
    try {
      with_context(step.label, [&] { evaluate_node(step, frame); });
    } catch (const Unrecordable& error) {
      throw Unrecordable(fmt::format("{}: {}", step.label, error.what()));
    }
  }
  for (const Source& source : graph.outputs) values.emplace_back(fetch(source, frame));
  if (frame.watcher != nullptr) frame.watcher->end(graph, values);
}

}  // namespace nestrnn::internal::onnx
