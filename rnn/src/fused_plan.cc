#include "rnn/src/fused_plan.h"

#include <algorithm>

#include "core/internal/tensor_access.h"

namespace nestrnn::internal {
namespace {

// Waking a thread takes tens of microseconds, so each must get a few times that much work.
constexpr int64_t kLeastWorkForAThread = 3'000'000;  // multiply-adds
// A share of fewer rows reads all the weights for too little arithmetic.
constexpr int64_t kLeastRowsForAThread = 4;
constexpr int64_t kFloatsInALine = 16;

int64_t width_of(const FusedLayer& layer) {
  int64_t width = 0;
  for (const FusedDirection& direction : layer) width += direction.outputs;
  return width;
}

// How a layer's work is shared out: directions first, then rows. Neither needs a barrier a step.
struct Sharing {
  int64_t row_parts = 1;
  bool parallel = false;
  int64_t scratch_each = 0;
};

Sharing share(const FusedLayer& layer, const Lengths& lengths, const ThreadPool* pool) {
  Sharing sharing;
  if (pool != nullptr) {
    const int64_t work = lengths.longest() * lengths.batch() * layer[0].weights;
    const int64_t most =
        std::min(work / kLeastWorkForAThread, lengths.batch() / kLeastRowsForAThread);
    sharing.row_parts = std::max<int64_t>(1, std::min(most, pool->threads() / std::ssize(layer)));
    sharing.parallel = work >= kLeastWorkForAThread && sharing.row_parts * std::ssize(layer) > 1;
  }
  for (const FusedDirection& direction : layer) {
    const int64_t floats = direction.kernel->scratch_size(lengths.steps(), lengths.batch());
    sharing.scratch_each = std::max(sharing.scratch_each, round_up(floats, kFloatsInALine));
  }
  return sharing;
}

int64_t scratch_for(const FusedLayer& layer, const Sharing& sharing) {
  return sharing.scratch_each * (sharing.parallel ? sharing.row_parts * std::ssize(layer) : 1);
}

ThreadPool* pool_for(const FusedPlan& plan, const Workspace& workspace) {
  return plan.device.is_cpu() ? workspace.pool.get() : nullptr;
}

// Scratch memory starts with up to two buffers, which pass outputs from one layer to the next.
struct Relay {
  int64_t each = 0;
  int64_t total = 0;
};

Relay relay_for(const FusedPlan& plan, const Lengths& lengths) {
  const int64_t inner_layers = std::ssize(plan.layers) - 1;
  if (inner_layers == 0) return {};
  int64_t widest = 0;
  for (int64_t i = 0; i < inner_layers; ++i) widest = std::max(widest, width_of(plan.layers[i]));
  const int64_t each =
      round_up(Shape{lengths.steps(), lengths.batch(), widest}.elements(), kFloatsInALine);
  return {each, each * std::min<int64_t>(2, inner_layers)};
}

float* state_leaf(std::span<const Tensor> leaves, size_t i) {
  return i < leaves.size() ? raw_or_null<float>(leaves[i]) : nullptr;
}

}  // namespace

int64_t FusedPlan::outputs() const { return width_of(layers.back()); }

void FusedPlan::reserve(const Lengths& lengths, Workspace& workspace) const {
  int64_t size = 0;
  for (const FusedLayer& layer : layers) {
    size = std::max(size, scratch_for(layer, share(layer, lengths, pool_for(*this, workspace))));
  }
  size += relay_for(*this, lengths).total;
  Tensor& scratch = workspace.scratch;
  if (scratch.defined() && scratch.size() >= size && scratch.device() == device) return;
  scratch = {};
  scratch = Tensor::empty({size}, DType::float32, device);
}

void FusedPlan::run(const FusedCall& call, const Lengths& lengths,
                    const Workspace& workspace) const {
  const int64_t batch = lengths.batch();
  if (batch == 0) return;
  ThreadPool* pool = pool_for(*this, workspace);
  const Relay relay = relay_for(*this, lengths);
  auto* scratch = raw<float>(workspace.scratch);

  SequenceBuffer<const float> x = call.x;
  size_t leaf = 0;
  for (int64_t depth = 0; const FusedLayer& layer : layers) {
    const int64_t width = width_of(layer);
    float* buffer = scratch + (depth++ % 2) * relay.each;
    const SequenceBuffer<float> y =
        &layer == &layers.back() ? call.y : SequenceBuffer<float>{buffer, batch * width, width};
    const Sharing sharing = share(layer, lengths, pool);

    const auto run_part = [&](size_t side, int64_t part, int64_t slot) {
      const FusedDirection& direction = layer[side];
      // An LSTM's leaves are c and then h; the forward direction's come first.
      const size_t first = leaf + (side == 0 ? 0 : 1 + static_cast<size_t>(layer[0].has_c));
      const size_t h = first + static_cast<size_t>(direction.has_c);
      direction.kernel->run(
          {.steps = lengths.steps(),
           .batch = batch,
           .reverse = call.reverse != direction.backward,
           .rows = lengths.rows(),
           .x = x,
           .y = {y.data + (side == 0 ? 0 : layer[0].outputs), y.step_stride, y.row_stride},
           .initial_h = state_leaf(call.initial_state, h),
           .initial_c = state_leaf(call.initial_state, first),
           .final_h = state_leaf(call.final_state, h),
           .final_c = state_leaf(call.final_state, first),
           .scratch = scratch + relay.total + slot * sharing.scratch_each,
           .part = part,
           .parts = sharing.row_parts,
           .turn = workspace.turn});
    };
    if (pool != nullptr && sharing.parallel) {
      pool->run(sharing.row_parts * std::ssize(layer), [&](int64_t task) {
        run_part(task / sharing.row_parts, task % sharing.row_parts, task);
      });
    } else {
      for (size_t side = 0; side < layer.size(); ++side) run_part(side, 0, 0);
    }
    for (const FusedDirection& direction : layer) leaf += direction.has_c ? 2 : 1;
    x = {y.data, y.step_stride, y.row_stride};
  }
}

}  // namespace nestrnn::internal
