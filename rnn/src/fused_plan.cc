#include "rnn/src/fused_plan.h"

#include <algorithm>

#include "core/internal/tensor_access.h"
#include "graph/internal/recording.h"
#include "nestrnn/core/layout.h"
#include "rnn/src/sharing.h"

namespace nestrnn::internal {
namespace {

constexpr int64_t kFloatsPerCacheLine = 16;

int64_t width_of(const FusedLayer& layer) {
  int64_t width = 0;
  for (const FusedDirection& direction : layer) width += direction.outputs;
  return width;
}

// An LSTM's leaves are c and then h; the forward direction's come first.
size_t count_state_leaves(std::span<const FusedDirection> directions) {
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
      if (&layer != &plan.layers.back()) buffer_width = std::max(buffer_width, width_of(layer));
      for (const FusedDirection& direction : layer)
        task_size =
            std::max(task_size, direction.kernel->scratch_size(lengths.steps(), lengths.batch()));
    }
    task_size = round_up(task_size, kFloatsPerCacheLine);
    if (buffer_width == 0) return;
    buffer_size = round_up(Shape{lengths.steps(), lengths.batch(), buffer_width}.elements(),
                           kFloatsPerCacheLine);
    tasks_start = buffer_size * std::min<int64_t>(2, std::ssize(plan.layers) - 1);
  }

  int64_t buffer_width = 0;
  int64_t buffer_size = 0;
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
        run_count_(workspace.run_count) {}

  void layer_by_layer(ThreadPool* pool) const {
    for (size_t depth = 0, leaf = 0; depth < layers_.size();
         leaf += count_state_leaves(layers_[depth++])) {
      const FusedLayer& layer = layers_[depth];
      const Sharing sharing = share(layer, lengths_, pool);
      const auto run_part = [&](size_t direction_index, int64_t part, int64_t task) {
        RecurrentCall call = call_for(depth, direction_index, leaf, call_.initial_state, task);
        call.part = part;
        call.parts = sharing.row_parts;
        call.pool = sharing.splits_units ? pool : nullptr;
        layer[direction_index].kernel->run(call);
      };
      if (pool != nullptr && sharing.tasks > 1) {
        pool->run(sharing.tasks, [&](int64_t task) {
          run_part(task / sharing.row_parts, task % sharing.row_parts, task);
        });
      } else {
        for (size_t direction_index = 0; direction_index < layer.size(); ++direction_index)
          run_part(direction_index, 0, 0);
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
        for (int64_t depth = 0; depth < count; leaf += count_state_leaves(layers_[depth++])) {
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
  SequenceBuffer<T> buffer_after(size_t depth) const {
    return {scratch_ + depth % 2 * layout_.buffer_size, lengths_.batch() * layout_.buffer_width,
            layout_.buffer_width};
  }

  // `leaf` is the index of the layer's first leaf in the state.
  RecurrentCall call_for(size_t depth, size_t direction_index, size_t leaf,
                         std::span<const Tensor> start, int64_t task) const {
    const FusedLayer& layer = layers_[depth];
    const size_t c = leaf + count_state_leaves(std::span(layer).first(direction_index));
    const size_t h = c + static_cast<size_t>(layer[direction_index].has_c);
    SequenceBuffer<float> y = depth + 1 == layers_.size() ? call_.y : buffer_after<float>(depth);
    if (direction_index > 0) y.data += layer[0].outputs;
    return {.steps = lengths_.steps(),
            .batch = lengths_.batch(),
            .reverse = call_.reverse != layer[direction_index].backward,
            .rows = lengths_.rows(),
            .x = depth == 0 ? call_.x : buffer_after<const float>(depth - 1),
            .y = y,
            .initial_h = state_leaf(start, h),
            .initial_c = state_leaf(start, c),
            .final_h = state_leaf(call_.final_state, h),
            .final_c = state_leaf(call_.final_state, c),
            .scratch = scratch_ + layout_.tasks_start + task * layout_.task_size,
            .run_index = run_count_,
            .stop_at = call_.stop_at};
  }

  const std::vector<FusedLayer>& layers_;
  const FusedCall& call_;
  const Lengths& lengths_;
  Layout layout_;
  float* scratch_;
  int64_t run_count_;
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
    std::vector<Tensor> direction_outputs;
    for (const FusedDirection& direction : layer) {
      const Tensor c = direction.has_c ? initial_state[leaf++] : Tensor();
      const Results out = graph::record_recurrent(
          {direction.kernel, direction.outputs, c.defined() ? c.shape(1) : 0,
           reverse != direction.backward, direction.weights},
          std::array{x, lengths, initial_state[leaf], c});
      if (direction.has_c) final_state[leaf - 1] = out[2];
      final_state[leaf++] = out[1];
      direction_outputs.push_back(out[0]);
    }
    x = direction_outputs.size() == 1 ? direction_outputs[0] : concat(direction_outputs, 2);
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
