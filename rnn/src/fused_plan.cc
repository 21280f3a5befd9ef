#include "rnn/src/fused_plan.h"

#include <algorithm>

#include "core/internal/tensor_access.h"
#include "graph/internal/recording.h"
#include "nestrnn/core/layout.h"
#include "rnn/src/sharing.h"

namespace nestrnn::internal {
namespace {

constexpr int64_t kFloatsInALine = 16;

int64_t width_of(const FusedLayer& layer) {
  int64_t width = 0;
  for (const FusedDirection& direction : layer) width += direction.outputs;
  return width;
}

// An LSTM's leaves are c and then h; the forward direction's come first.
size_t leaves_of(std::span<const FusedDirection> directions) {
  return directions.size() + std::ranges::count_if(directions, &FusedDirection::has_c);
}

float* state_leaf(std::span<const Tensor> leaves, size_t i) {
  return i < leaves.size() ? raw_or_null<float>(leaves[i]) : nullptr;
}

// Scratch memory is up to two buffers, which pass outputs from one layer to the next, and then a
// part for each task.
struct Layout {
  Layout(const FusedPlan& plan, const Lengths& lengths) {
    for (const FusedLayer& layer : plan.layers) {
      if (&layer != &plan.layers.back()) relay_width = std::max(relay_width, width_of(layer));
      for (const FusedDirection& direction : layer)
        task_size =
            std::max(task_size, direction.kernel->scratch_size(lengths.steps(), lengths.batch()));
    }
    task_size = round_up(task_size, kFloatsInALine);
    if (relay_width == 0) return;
    relay_size =
        round_up(Shape{lengths.steps(), lengths.batch(), relay_width}.elements(), kFloatsInALine);
    tasks_start = relay_size * std::min<int64_t>(2, std::ssize(plan.layers) - 1);
  }

  int64_t relay_width = 0;
  int64_t relay_size = 0;
  int64_t tasks_start = 0;
  int64_t task_size = 0;
};

class Run {
 public:
  Run(const FusedPlan& plan, const FusedCall& call, const Lengths& lengths,
      const Workspace& workspace)
      : layers_(plan.layers),
        call_(call),
        lengths_(lengths),
        layout_(plan, lengths),
        scratch_(raw<float>(workspace.scratch)),
        turn_(workspace.turn) {}

  void layer_by_layer(ThreadPool* pool) const {
    for (size_t depth = 0, leaf = 0; depth < layers_.size(); leaf += leaves_of(layers_[depth++])) {
      const FusedLayer& layer = layers_[depth];
      const Sharing sharing = share(layer, lengths_, pool);
      const auto run_part = [&](size_t side, int64_t part, int64_t task) {
        RecurrentCall call = call_for(depth, side, leaf, call_.initial_state, task);
        call.part = part;
        call.parts = sharing.row_parts;
        call.pool = sharing.splits_units ? pool : nullptr;
        layer[side].kernel->run(call);
      };
      if (pool != nullptr && sharing.tasks > 1) {
        pool->run(sharing.tasks, [&](int64_t task) {
          run_part(task / sharing.row_parts, task % sharing.row_parts, task);
        });
      } else {
        for (size_t side = 0; side < layer.size(); ++side) run_part(side, 0, 0);
      }
    }
  }

  // Layers that share a buffer are always at different steps of it.
  void as_wavefront(ThreadPool& pool, int64_t steps) const {
    const int64_t count = std::ssize(layers_);
    const int64_t chunks = ceil_div(lengths_.steps(), steps);
    const int64_t threads = std::min(count, pool.cores());
    for (int64_t wave = 0; wave < chunks + count - 1; ++wave) {
      pool.run(threads, [&](int64_t task) {
        size_t leaf = 0;
        for (int64_t depth = 0; depth < count; leaf += leaves_of(layers_[depth++])) {
          const int64_t chunk = wave - depth;
          if (depth % threads != task || chunk < 0 || chunk >= chunks) continue;
          RecurrentCall call =
              call_for(depth, 0, leaf, chunk == 0 ? call_.initial_state : call_.final_state, task);
          call.steps = std::min(steps, lengths_.steps() - chunk * steps);
          const int64_t first =
              call.reverse ? lengths_.steps() - chunk * steps - call.steps : chunk * steps;
          call.x.data = call.x.at(first, 0);
          call.y.data = call.y.at(first, 0);
          layers_[depth][0].kernel->run(call);
        }
      });
    }
  }

 private:
  template <class T>
  SequenceBuffer<T> relay_after(size_t depth) const {
    return {scratch_ + depth % 2 * layout_.relay_size, lengths_.batch() * layout_.relay_width,
            layout_.relay_width};
  }

  // `leaf` is the layer's first in the state.
  RecurrentCall call_for(size_t depth, size_t side, size_t leaf, std::span<const Tensor> start,
                         int64_t task) const {
    const FusedLayer& layer = layers_[depth];
    const size_t c = leaf + leaves_of(std::span(layer).first(side));
    const size_t h = c + static_cast<size_t>(layer[side].has_c);
    SequenceBuffer<float> y = depth + 1 == layers_.size() ? call_.y : relay_after<float>(depth);
    if (side > 0) y.data += layer[0].outputs;
    return {.steps = lengths_.steps(),
            .batch = lengths_.batch(),
            .reverse = call_.reverse != layer[side].backward,
            .rows = lengths_.rows(),
            .x = depth == 0 ? call_.x : relay_after<const float>(depth - 1),
            .y = y,
            .initial_h = state_leaf(start, h),
            .initial_c = state_leaf(start, c),
            .final_h = state_leaf(call_.final_state, h),
            .final_c = state_leaf(call_.final_state, c),
            .scratch = scratch_ + layout_.tasks_start + task * layout_.task_size,
            .turn = turn_,
            .stop_at = call_.stop_at};
  }

  const std::vector<FusedLayer>& layers_;
  const FusedCall& call_;
  const Lengths& lengths_;
  Layout layout_;
  float* scratch_;
  int64_t turn_;
};

}  // namespace

int64_t FusedPlan::outputs() const { return width_of(layers.back()); }

int64_t FusedPlan::weights() const {
  int64_t count = 0;
  for (const FusedLayer& layer : layers) count += layer[0].weights * std::ssize(layer);
  return count;
}

Tensor FusedPlan::record(Tensor x, const Tensor& lengths, bool reverse,
                         std::span<const Tensor> initial_state,
                         std::span<Tensor> final_state) const {
  size_t leaf = 0;
  for (const FusedLayer& layer : layers) {
    std::vector<Tensor> sides;
    for (const FusedDirection& direction : layer) {
      const Tensor c = direction.has_c ? initial_state[leaf++] : Tensor();
      const Results out = graph::record_recurrent(
          {direction.kernel, direction.outputs, c.defined() ? c.shape(1) : 0,
           reverse != direction.backward, direction.weights},
          std::array{x, lengths, initial_state[leaf], c});
      if (direction.has_c) final_state[leaf - 1] = out[2];
      final_state[leaf++] = out[1];
      sides.push_back(out[0]);
    }
    x = sides.size() == 1 ? sides[0] : concat(sides, 2);
  }
  return x;
}

void FusedPlan::reserve(const Lengths& lengths, Workspace& workspace) const {
  const ThreadPool* pool = pool_for(*this, lengths, workspace);
  int64_t tasks = wave_steps(*this, lengths, pool) > 0 ? std::ssize(layers) : 1;
  for (const FusedLayer& layer : layers) tasks = std::max(tasks, share(layer, lengths, pool).tasks);
  const Layout layout(*this, lengths);
  const int64_t size = layout.tasks_start + tasks * layout.task_size;
  Tensor& scratch = workspace.scratch;
  if (scratch.defined() && scratch.size() >= size && scratch.device() == device) return;
  scratch = {};
  scratch = Tensor::empty({size}, DType::float32, device);
}

void FusedPlan::run(const FusedCall& call, const Lengths& lengths,
                    const Workspace& workspace) const {
  if (lengths.batch() == 0) return;
  const Run run(*this, call, lengths, workspace);
  ThreadPool* pool = pool_for(*this, lengths, workspace);
  if (pool == nullptr) return run.layer_by_layer(nullptr);
  if (!pool->begin_call() && !pays_for_waking(*this, lengths)) {
    run.layer_by_layer(nullptr);
  } else if (const int64_t steps = wave_steps(*this, lengths, pool); steps > 0) {
    run.as_wavefront(*pool, steps);
  } else {
    run.layer_by_layer(pool);
  }
  pool->rest();
}

}  // namespace nestrnn::internal
