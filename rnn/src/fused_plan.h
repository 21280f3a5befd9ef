#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "core/internal/packed.h"
#include "rnn/internal/run.h"

namespace nestrnn::internal {

/// One direction of one built-in layer.
struct FusedDirection {
  std::shared_ptr<const PackedRecurrent> kernel;
  int64_t outputs = 0;
  int64_t weights = 0;  // multiply-adds for one row and step
  bool has_c = false;
  bool backward = false;
};

/// Directions that read the same input, and whose outputs lie side by side.
using FusedLayer = std::vector<FusedDirection>;

struct FusedCall {
  bool reverse;
  SequenceBuffer<const float> x;
  SequenceBuffer<float> y;
  std::span<const Tensor> initial_state;  // contiguous leaves; None, or no leaves at all, for zeros
  std::span<const Tensor> final_state;    // written
  const std::chrono::steady_clock::time_point* stop_at;  // as in RecurrentCall
};

/// A stack of built-in float32 layers, flattened so that it runs on raw memory with no nests.
struct FusedPlan {
  std::vector<FusedLayer> layers;
  Device device;

  int64_t outputs() const;
  int64_t weights() const;

  /// Grows the workspace's scratch memory to what `run` needs, so that `run` can't fail on the CPU.
  void reserve(const Lengths& lengths, Workspace& workspace) const;
  void run(const FusedCall& call, const Lengths& lengths, const Workspace& workspace) const;

  /// Records what `run` computes as graph primitives, for time-major `x`, and returns the outputs.
  Tensor record(Tensor x, const Tensor& lengths, bool reverse,
                std::span<const Tensor> initial_state, std::span<Tensor> final_state) const;
};

}  // namespace nestrnn::internal
