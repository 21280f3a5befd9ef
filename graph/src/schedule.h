// A program as kernels over one arena, for tiles of one width. See core/internal/lanes.h.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "core/internal/thread_pool.h"
#include "nestrnn/core/tensor.h"

namespace nestrnn::internal::graph {

inline constexpr int64_t kMaxTileLanes = 16;

/// A location in a buffer of the arena, or in a constant if `buffer` is negative.
struct Address {
  int32_t buffer = -1;
  int64_t offset = 0;  // in bytes
  std::byte* constant = nullptr;
};

/// What a kernel is given when it runs on one tile.
struct Context {
  std::byte* arena;
  const int64_t* offsets;  // of each buffer
  /// The number of streams in the tile. Any further lanes repeat the last stream, so every lane
  /// holds valid values.
  int64_t streams;
  ThreadPool* pool;     // for a kernel to share its work with; may be null
  int64_t run_index;    // counts the tiles that the executor has run
  int64_t* iterations;  // for each lane; see region_iterations

  template <class T = float>
  T* at(const Address& address) const {
    std::byte* base = address.buffer < 0 ? address.constant : arena + offsets[address.buffer];
    return reinterpret_cast<T*>(base + address.offset);
  }
};

struct Schedule;

struct Kernel {
  std::function<void(const Context&)> run;
  std::string name;
  std::vector<std::string_view> nodes;
  std::string serial_reason{};  // why it runs one stream at a time, if it does
  std::vector<std::shared_ptr<const Schedule>> branches{};
};

struct Schedule {
  int64_t lanes = 1;
  std::vector<Kernel> kernels{};
  std::vector<int64_t> offsets{};
  int64_t arena_bytes = 0;
  std::vector<Address> inputs{};  // row-major tiles, as are the outputs
  std::vector<Address> outputs{};
  std::vector<Tensor> constants{};
  double cycles = 0;  // an estimate for one tile

  /// Runs the kernels in order. An error names the model's node.
  void run(const Context& context) const;
};

}  // namespace nestrnn::internal::graph
