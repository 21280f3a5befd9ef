// A run of elementwise ops on floats and bools, as one kernel that interprets its steps. All
// threads take the same branches, and the values between steps stay in shared memory.
#pragma once

#include "core/internal/functions.h"
#include "cuda/src/kernels/kernel.h"
#include "nestrnn/core/shape.h"

namespace nestrnn::internal::cuda {

inline constexpr int kMaxMapSteps = 16;
inline constexpr int kMaxMapInputs = 33;

struct MapInput {
  const void* data;
  int32_t strides[kMaxRank];
  bool is_bool;
};

struct MapInstruction {
  Unary function;       // with one operand
  BinaryOp op;          // with two; three are a select
  uint8_t count;        // of the operands
  uint8_t operands[3];  // the inputs are numbered first, and then the result of each step
};

/// The result is contiguous, with fewer than 2^31 elements. The innermost axis comes first.
struct MapArgs {
  int64_t count;
  int32_t rank, input_count, step_count;
  uint32_t sizes[kMaxRank];
  MapInput inputs[kMaxMapInputs];
  MapInstruction steps[kMaxMapSteps];
  void* out;
  bool gives_bools;
};

/// It needs a float of shared memory for each step of each thread.
Kernel<MapArgs> map_kernel();

}  // namespace nestrnn::internal::cuda
