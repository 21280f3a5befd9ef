#pragma once

#include <list>
#include <memory>
#include <mutex>
#include <span>
#include <string>

#include "core/internal/device_tiles.h"
#include "graph/internal/stepper.h"

namespace nestrnn::internal::graph {

struct Program;
class TileProgram;

/// A program on a GPU. It records one CUDA graph for each of a few batch sizes, and each step
/// replays one. It is thread-safe.
class DevicePlan {
 public:
  /// The last `state` inputs and outputs are state. Throws Unrecordable.
  DevicePlan(Program program, size_t state);
  ~DevicePlan();

  /// Runs a batch through all its steps, and waits. All tensors are contiguous and on the GPU.
  /// `outputs` have the leading axes of the inputs, and are not written past the longest length.
  /// `after` and `before` must share no rows.
  ///
  /// Returns false if a stream has a bad index, or there is nothing to do. Run the batch eagerly
  /// then: that gives the exact error, or the result if the index was in a branch that its stream
  /// didn't take.
  bool run(const Sequences& inputs, const StateRows& before, Inputs outputs,
           const StateRows& after) const;

  /// Like `run`, for one stream with no state, into new tensors. An input may be None.
  bool call(Inputs inputs, std::span<Tensor> outputs) const;

  std::string describe() const;

 private:
  struct Graph {
    int64_t lanes;
    std::unique_ptr<TileGraph> graph;
    Tensor iota;  // 0, 1, 2, ...; kept alive because the graph's kernels read it
  };

  bool run_tile(const TileCall& call) const;
  Graph record(int64_t lanes) const;

  std::unique_ptr<const TileProgram> program_;
  size_t state_;
  int64_t max_lanes_;
  mutable std::mutex mutex_;
  mutable std::list<Graph> idle_;  // most recently used first
};

}  // namespace nestrnn::internal::graph
