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

/// A program on a GPU. For each of a few numbers of streams it records one graph of launches, which
/// a step then replays. Any thread may use it.
class DevicePlan {
 public:
  /// The last `state` inputs and outputs are state. Throws Unrecordable.
  DevicePlan(Program program, size_t state);
  ~DevicePlan();

  /// Takes a batch through its steps, and waits. All tensors are contiguous and on the GPU.
  /// `outputs` have the leading axes of the inputs, and are not written past the longest length.
  /// The rows of `after` are none of those of `before`.
  ///
  /// False if a stream has a bad index, or there is nothing to do. Run the batch eagerly then: that
  /// gives the exact error, or the result if the index was in a branch that its stream didn't take.
  bool run(const Sequences& inputs, const StateRows& before, Inputs outputs,
           const StateRows& after) const;

  /// The same for one stream with no state, into fresh tensors. An input may be None.
  bool call(Inputs inputs, std::span<Tensor> outputs) const;

  std::string describe() const;

 private:
  struct Graph {
    int64_t lanes;
    std::unique_ptr<TileGraph> graph;
    Tensor counting;  // which its launches read
  };

  bool run_tile(const TileCall& call) const;
  Graph record(int64_t lanes) const;

  std::unique_ptr<const TileProgram> program_;
  size_t state_;
  int64_t widest_;
  mutable std::mutex mutex_;
  mutable std::list<Graph> idle_;  // the last used first
};

}  // namespace nestrnn::internal::graph
