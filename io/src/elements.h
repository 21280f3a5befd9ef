// From the bytes that a file holds to a tensor, and back.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string_view>

#include "core/internal/budgets.h"
#include "io/src/file.h"
#include "nestrnn/core/tensor.h"
#include "nestrnn/io/limits.h"

namespace nestrnn::internal {

/// An element type that files have, with its names in NumPy and safetensors.
struct StoredType {
  std::string_view numpy;
  std::string_view safetensors;
  int64_t bytes;
  DType dtype;  // of the tensor that it is read into
};

constexpr bool is_small_integer(DType dtype) {
  return dtype == DType::uint8 || dtype == DType::int8 || dtype == DType::int16;
}

/// Looks up a type by its name in one format. Null if there is none.
const StoredType* find_stored_type(std::string_view StoredType::* format, std::string_view name);
const StoredType& stored_type_of(DType dtype);

/// Tracks how much of the limits the tensors of one file have used.
class ReadBudget {
 public:
  explicit ReadBudget(const Limits& limits) : limits_(limits) {}

  int64_t spent() const { return spent_; }

  /// Each throws limit_exceeded if its limit is exceeded.
  void spend(int64_t bytes);
  void count_one();
  void check_count(uint64_t count) const;
  void check_header(uint64_t bytes) const;

 private:
  Limits limits_;
  int64_t spent_ = 0;
  int64_t count_ = 0;
};

/// Enforces the limits while a model loads. Memory peaks when the weights and their packed copies
/// both exist.
struct LoadBudget {
  explicit LoadBudget(const Limits& limits)
      : memory(8 * std::clamp(limits.max_bytes, int64_t{0}, int64_t{1} << 58)),
        work(limits.max_operations),
        deadline(std::chrono::milliseconds(limits.max_load_ms), "max_load_ms") {}

  MemoryBudget memory;
  WorkBudget work;
  Deadline deadline;
};

/// Reads one tensor. Checks its size against `source` and `budget` before allocating.
Tensor read_elements(ByteSource& source, const StoredType& type, const Shape& shape,
                     bool big_endian, ReadBudget& budget);

/// The memory of a contiguous tensor on the CPU.
std::string_view bytes_of(const Tensor& tensor);

}  // namespace nestrnn::internal
