#pragma once

#include <cstddef>
#include <cstdint>
#include <exception>
#include <span>
#include <vector>

#include "core/internal/thread_pool.h"
#include "graph/internal/plan.h"

namespace nestrnn::internal::graph {

/// One stream's row-major tensor, as a ring buffer: the first element is at index `head`, and the
/// others follow, wrapping around at the end.
struct Ring {
  std::byte* data = nullptr;
  int64_t head = 0;
};

/// Memory that grows and is kept, so that a warm call allocates nothing.
class Buffer {
 public:
  /// The old contents are lost if the buffer has to grow.
  std::byte* reserve(int64_t bytes);

 private:
  Tensor memory_;
};

/// Runs plans for one caller at a time, with an arena for each thread.
class Executor {
 public:
  /// Runs the plan once for each stream. `inputs` and `outputs` are [streams, ports]. An output
  /// receives its port's ranges, concatenated. With a pool, threads split the tiles between them,
  /// or the work of a single tile's kernels.
  void run(const Plan& plan, int64_t streams, std::span<const Ring> inputs,
           std::span<std::byte* const> outputs, ThreadPool* pool);

  /// Runs the plan for one stream, on whole tensors.
  void call(const Plan& plan, Inputs inputs, std::span<Tensor> outputs, ThreadPool* pool);

 private:
  struct Tile {
    const Schedule* schedule;
    int64_t first;
    int64_t streams;
  };
  struct Worker {
    Buffer buffer{};
    std::byte* arena = nullptr;
    std::byte* scratch = nullptr;
    std::exception_ptr error{};
  };

  double split_into_tiles(const Plan& plan, int64_t streams, int64_t threads);
  void reserve(const Plan& plan, int64_t threads);

  std::vector<Tile> tiles_;
  std::vector<Worker> workers_;
  int64_t tiles_run_ = 0;
};

}  // namespace nestrnn::internal::graph
