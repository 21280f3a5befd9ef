// Kernels that move the elements of tiles [size, lanes]. The load and store kernels read all that
// differs between calls from device memory, so that one CUDA graph serves every call and step.
#pragma once

#include <cstddef>

#include "core/internal/device_tiles.h"
#include "cuda/src/kernels/kernel.h"

namespace nestrnn::internal::cuda {

/// A block transposes kSquare elements by kSquare lanes, through shared memory.
inline constexpr int kSquare = 32;
inline constexpr int64_t kSquareSharedBytes = int64_t{8} * kSquare * (kSquare + 1);

/// An input or output of a plan.
struct TilePort {
  std::byte* tile;
  /// For state, the tile of the matching output or input. Otherwise null.
  const std::byte* partner;
  int64_t size;
  int64_t first_block;
  int32_t element_bytes;
};

/// The start of a call's description. A PortMemory for each port follows, and then the streams.
struct CallHeader {
  int64_t step;  // which the graph advances
  int64_t streams;
  int64_t reverse;
};

/// The block is (kSquare, kThreads / kSquare).
struct PortArgs {
  const TilePort* ports;
  const PortMemory* memory;  // for each port
  int32_t port_count;
  int64_t lanes;
  const CallHeader* call;
  const StreamSteps* streams;
};

struct NextStepArgs {
  CallHeader* call;
};

inline constexpr int kMaxAssembleInputs = 64;

/// Element i of `out` is element sources[2 i + 1] of inputs[sources[2 i] - first_input]. Elements
/// whose input is not in this launch are left unchanged.
struct AssembleArgs {
  const int32_t* sources;
  int64_t size, lanes;
  int32_t first_input, input_count, element_bytes;
  const std::byte* inputs[kMaxAssembleInputs];
  bool has_lanes[kMaxAssembleInputs];
  std::byte* out;
};

Kernel<PortArgs> load_kernel();
Kernel<PortArgs> store_kernel();
Kernel<NextStepArgs> next_step_kernel();
Kernel<AssembleArgs> assemble_kernel();

}  // namespace nestrnn::internal::cuda
