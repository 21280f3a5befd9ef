// What a plan asks of an accelerator. A tile is a tensor whose last axis, the lanes, has an index
// for each stream, so that neighbouring threads take neighbouring streams.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace nestrnn::internal {

/// The device memory of one input or output. Each stream's values are row-major.
struct PortMemory {
  std::byte* data = nullptr;
  int64_t step_bytes = 0;  // 0 for state
  int64_t row_bytes = 0;
};

/// One stream of a call.
struct StreamSteps {
  int64_t row;        // of the outputs
  int64_t input_row;  // of the inputs; another stream's row if this one has no steps
  int64_t length;
  int64_t source;  // the row of its state before the call
  int64_t destination;
};

struct TileCall {
  std::span<const PortMemory> inputs;
  std::span<const PortMemory> outputs;
  std::span<const StreamSteps> streams;  // at least one, and at most the lanes
  int64_t steps;                         // of the longest, and at least 1
  bool reverse;
};

/// One step of a plan for one number of lanes, recorded with all its memory. It serves one caller
/// at a time, on any queue.
class TileGraph {
 public:
  virtual ~TileGraph() = default;

  /// Runs all the steps, and waits. Returns false if a kernel met a bad index; the outputs are then
  /// invalid.
  virtual bool run(const TileCall& call) = 0;
};

}  // namespace nestrnn::internal
