#pragma once

#include <cstddef>
#include <cstdint>
#include <exception>
#include <span>
#include <vector>

#include "core/internal/thread_pool.h"
#include "graph/internal/plan.h"

namespace nestrnn::internal::graph {

/// One stream's row-major tensor, as a ring: its first element lies at `head`, and the others
/// follow, wrapping round at the end.
struct Ring {
  std::byte* data = nullptr;
  int64_t head = 0;
};

/// Memory that grows and is kept, so that a warm call allocates nothing.
class Buffer {
 public:
  /// What it held is lost if it has to grow.
  std::byte* reserve(int64_t bytes);

 private:
  Tensor memory_;
};

/// Runs plans for one caller at a time, with an arena for each thread.
class Executor {
 public:
  /// One call for each of `streams`. `inputs` and `outputs` are [streams, ports]. An output gets
  /// the ranges of its port side by side. With a pool, threads share the tiles, or one tile's
  /// kernels.
  void run(const Plan& plan, int64_t streams, std::span<const Ring> inputs,
           std::span<std::byte* const> outputs, ThreadPool* pool);

  /// For one stream, on whole tensors.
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

  double cut_into_tiles(const Plan& plan, int64_t streams, int64_t threads);
  void reserve(const Plan& plan, int64_t threads);

  std::vector<Tile> tiles_;
  std::vector<Worker> workers_;
  int64_t turn_ = 0;
};

}  // namespace nestrnn::internal::graph
