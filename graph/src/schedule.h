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

inline constexpr int64_t kWidestTile = 16;

/// In a buffer of the arena, or else in a constant.
struct Address {
  int32_t buffer = -1;
  int64_t offset = 0;  // in bytes
  std::byte* constant = nullptr;
};

/// What a kernel runs in.
struct Context {
  std::byte* arena;
  const int64_t* offsets;  // of each buffer
  /// The lanes from this one on repeat the last stream, so no lane holds values that no stream has.
  int64_t streams;
  ThreadPool* pool;     // for a kernel to share its work with; may be null
  int64_t turn;         // counts the runs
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
  std::string serial_reason{};  // if it takes a stream at a time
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

  /// An error names the node.
  void run(const Context& context) const;
};

}  // namespace nestrnn::internal::graph
