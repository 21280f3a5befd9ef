// The gate arithmetic of one unit, and helpers for a row's initial state and padding. All the fused
// kernels share them.
#pragma once

#include "cuda/src/kernels/recurrent.h"
#include "cuda/src/kernels/threads.cuh"

namespace nestrnn::internal::cuda {

/// A slot past the batch has no steps.
__device__ inline RowLength row_in(const Sequence& sequence, int64_t slot) {
  if (slot >= sequence.batch) return {0, 0};
  return sequence.rows != nullptr ? sequence.rows[slot] : RowLength{slot, sequence.steps};
}

__device__ inline int64_t time_of(const Sequence& sequence, RowLength row, int64_t step) {
  return sequence.reverse ? row.length - 1 - step : step;
}

__device__ inline float value_or_zero(const float* state, int64_t at) {
  return state != nullptr ? state[at] : 0;
}

__device__ inline float clipped(float x, float limit) {
  if (limit > 0 && x > limit) return limit;
  return limit > 0 && x < -limit ? -limit : x;
}

/// One unit of one row. `from_input` and `from_state` are the row's matmul results, [G * H] each.
struct Unit {
  const Gates& gates;
  const float* from_input;
  const float* from_state;
  int index;

  __device__ float input_sum(int gate) const {
    const int at = gate * gates.units + index;
    return from_input[at] + gates.bias[at];
  }

  __device__ float state_sum(int gate) const {
    const int at = gate * gates.units + index;
    return from_state[at] + value_or_zero(gates.recurrent_bias, at);
  }

  __device__ float gate_value(int gate, float extra = 0) const {
    return apply(gates.gate_activation, input_sum(gate) + state_sum(gate) + extra);
  }

  __device__ float peephole_term(int peephole, float c) const {
    return gates.peepholes != nullptr ? gates.peepholes[peephole * gates.units + index] * c : 0;
  }

  /// The next h, before any projection. `carried` is an LSTM's c, which this updates, or else h.
  __device__ float next(float& carried) const {
    if (gates.kind == CellKind::rnn) return apply(gates.activation, input_sum(0) + state_sum(0));
    if (gates.kind == CellKind::lstm) {
      const float c = carried;
      const float candidate = apply(gates.activation, input_sum(2) + state_sum(2));
      carried = clipped(
          gate_value(1, peephole_term(1, c)) * c + gate_value(0, peephole_term(0, c)) * candidate,
          gates.cell_clip);
      return gate_value(3, peephole_term(2, carried)) * apply(gates.activation, carried);
    }
    const float reset = gates.kind == CellKind::gru_reset_after ? gate_value(0) : 1;
    const float z = gate_value(1);
    return z * carried + (1 - z) * apply(gates.activation, input_sum(2) + reset * state_sum(2));
  }
};

/// Zeros one output of a row in the steps past its length.
__device__ inline void zero_tail(const Sequence& sequence, RowLength row, int64_t output) {
  for (int64_t t = row.length; t < sequence.steps; ++t) sequence.y.at(t, row.row)[output] = 0;
}

}  // namespace nestrnn::internal::cuda
