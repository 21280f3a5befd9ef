#include "cuda/src/kernels/gates.cuh"

namespace nestrnn::internal::cuda {
namespace {

// Calls `visit(slot, row, index)` for this thread's share of [batch, width].
template <class Visit>
__device__ void for_each_element(const Sequence& sequence, int width, const Visit& visit) {
  for_each_index(sequence.batch * width, [&](int64_t i) {
    const int64_t slot = i / width;
    visit(slot, row_in(sequence, slot), static_cast<int>(i - slot * width));
  });
}

__global__ void begin_sequence(const __grid_constant__ EndpointArgs args) {
  const auto& [gates, memory, sequence] = args;
  if (blockIdx.x == 0 && threadIdx.x == 0) *memory.progress = {sequence, 0};
  const auto load = [&](const float* state, int width, float* to) {
    for_each_element(args.sequence, width, [&](int64_t slot, RowLength row, int i) {
      to[slot * width + i] = value_or_zero(state, row.row * width + i);
    });
  };
  load(sequence.initial_h, gates.outputs, memory.h);
  load(gates.kind == CellKind::lstm ? sequence.initial_c : nullptr, gates.units, memory.c);
  load(nullptr, gates.units, memory.spare);  // cuBLAS reads the rows that have ended too
}

__global__ void take_step(const __grid_constant__ StepArgs args) {
  const Gates& gates = args.gates;
  const StepwiseMemory& memory = args.memory;
  const Sequence sequence = memory.progress->sequence;
  const int64_t step = memory.progress->first_step + args.step;
  const int width = args.phase == Phase::after_projection ? gates.outputs : gates.units;
  for_each_element(sequence, width, [&](int64_t slot, RowLength row, int i) {
    if (step >= row.length) return;
    const int64_t time = time_of(sequence, row, step);
    const int64_t at = slot * width + i;
    const Unit unit{gates, sequence.sums.at(time, row.row), memory.sums + slot * memory.sums_stride,
                    i};
    if (args.phase == Phase::reset) {
      memory.spare[at] = unit.gate_value(0) * memory.h[at];
    } else if (args.phase == Phase::before_projection) {
      memory.spare[at] = unit.next(memory.c[at]);
    } else {
      const float h = args.phase == Phase::after_projection
                          ? clipped(unit.from_state[i], gates.projection_clip)
                          : unit.next(gates.kind == CellKind::lstm ? memory.c[at] : memory.h[at]);
      memory.h[at] = h;
      sequence.y.at(time, row.row)[i] = h;
    }
  });
}

__global__ void advance_steps(const __grid_constant__ AdvanceArgs args) {
  args.progress->first_step += args.steps;
}

__global__ void end_sequence(const __grid_constant__ EndpointArgs args) {
  const Sequence& sequence = args.sequence;
  const int outputs = args.gates.outputs;
  const int units = args.gates.units;
  for_each_element(sequence, outputs, [&](int64_t slot, RowLength row, int i) {
    sequence.final_h[row.row * outputs + i] = args.memory.h[slot * outputs + i];
    zero_tail(sequence, row, i);
  });
  if (args.gates.kind != CellKind::lstm) return;
  for_each_element(sequence, units, [&](int64_t slot, RowLength row, int i) {
    sequence.final_c[row.row * units + i] = args.memory.c[slot * units + i];
  });
}

}  // namespace

Kernel<EndpointArgs> begin_kernel() { return begin_sequence; }
Kernel<StepArgs> step_kernel() { return take_step; }
Kernel<AdvanceArgs> advance_kernel() { return advance_steps; }
Kernel<EndpointArgs> end_kernel() { return end_sequence; }

}  // namespace nestrnn::internal::cuda
