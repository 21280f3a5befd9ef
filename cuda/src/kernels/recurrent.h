// The fused cells, with G gates, H units and P outputs. Each row of the batch takes a slot.
#pragma once

#include "core/internal/packed.h"
#include "cuda/src/kernels/kernel.h"

namespace nestrnn::internal::cuda {

struct Gates {
  CellKind kind;
  int32_t units;
  int32_t outputs;
  int32_t sums;                 // G * H
  const float* bias;            // [G * H]
  const float* recurrent_bias;  // [G * H], for gru_reset_after
  const float* peepholes;       // [3, H], or null
  Unary activation;
  Unary gate_activation;
  float cell_clip;
  float projection_clip;
};

/// All that differs from one call to the next.
struct Sequence {
  int64_t steps;
  int64_t batch;
  bool reverse;
  const RowLength* rows;             // for each slot; null if all are full
  SequenceBuffer<const float> sums;  // the inputs times their weights, with no bias
  SequenceBuffer<float> y;
  const float* initial_h;
  const float* initial_c;
  float* final_h;
  float* final_c;
};

/// The persistent kernel runs a whole sequence. A block takes a few rows, and has a thread for each
/// of the G * H sums, which holds its first weights in registers and the rest in shared memory.
struct PersistentArgs {
  Gates gates;
  Sequence sequence;
  const float* weights;  // [H, G * H]
};

inline constexpr int kMaxPersistentThreads = 512;
inline constexpr int kMaxRowsPerBlock = 4;

/// How many weights fit in a thread's 128 registers, beside the sums of `rows` rows.
NESTRNN_ANY_DEVICE constexpr int max_register_weights(int rows) { return rows == 1 ? 64 : 48; }

/// How a block's shared memory is divided, in floats.
struct PersistentLayout {
  NESTRNN_ANY_DEVICE PersistentLayout(const Gates& gates, int rows)
      : register_weights(gates.units <= 32 ? 32 : max_register_weights(rows)),
        depth(gates.units <= register_weights ? register_weights : (gates.units + 3) / 4 * 4),
        state(rows * depth),
        sums(rows * gates.sums),
        weights((depth - register_weights) * gates.sums) {}

  NESTRNN_ANY_DEVICE int total() const { return 3 * state + 2 * sums + weights; }

  int register_weights;  // weights in a thread's registers
  int depth;             // H, padded
  int state;             // for each of h, c and the reset h
  int sums;              // for each of the input's sums and the state's sums
  int weights;
};

/// `rows` is 1 or kMaxRowsPerBlock.
Kernel<PersistentArgs> persistent_kernel(int register_weights, int rows);

/// The stepwise kernels run between cuBLAS GEMMs. They read the sequence from device memory, so
/// that a graph of them can be replayed for any input, output and step.
struct Progress {
  Sequence sequence;
  int64_t first_step;
};

struct StepwiseMemory {
  Progress* progress;
  float* h;      // [batch, P]
  float* c;      // [batch, H]
  float* sums;   // [batch, max(G * H, P)]: the state times its weights
  float* spare;  // [batch, H]: the reset h, or the h to project
  int64_t sums_stride;
};

enum class Phase : uint8_t {
  reset,              // a GRU's r * h
  update,             // the gates, and the new state
  before_projection,  // like `update`, but leaves h in `spare` to be projected
  after_projection,   // takes the projection as the new h
};

struct StepArgs {
  Gates gates;
  StepwiseMemory memory;
  Phase phase;
  int64_t step;  // counted from `first_step`
};

struct EndpointArgs {
  Gates gates;
  StepwiseMemory memory;
  Sequence sequence;
};

struct AdvanceArgs {
  Progress* progress;
  int64_t steps;
};

/// The cooperative kernel replaces all the steps between `begin_kernel` and `end_kernel`. It is for
/// a few rows of a layer whose weights fit in the shared memory of all blocks together.
struct CooperativeArgs {
  Gates gates;
  Sequence sequence;
  StepwiseMemory memory;  // with `spare` for the next h
  const float* weights;   // [H, G * H]
  int64_t steps;
  int32_t units_per_block;
};

inline constexpr int kMaxCooperativeRows = 8;

/// How a block's shared memory is divided, in elements.
struct CooperativeLayout {
  NESTRNN_ANY_DEVICE CooperativeLayout(const Gates& gates, int units_per_block, int rows)
      : sums(gates.sums / gates.units * units_per_block),
        slices(sums < kThreads ? kThreads / sums : 1),
        state(rows * gates.units),
        partial_sums(kMaxRowsPerBlock * sums * slices) {}

  int sums;    // that a block computes for each row
  int slices;  // the threads that share one sum
  int state;
  int partial_sums;  // and then `sums` weights for each of the H inputs
};

Kernel<CooperativeArgs> cooperative_kernel(bool has_float16_weights);

Kernel<EndpointArgs> begin_kernel();
Kernel<StepArgs> step_kernel();
Kernel<AdvanceArgs> advance_kernel();
Kernel<EndpointArgs> end_kernel();

}  // namespace nestrnn::internal::cuda
