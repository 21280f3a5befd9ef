#pragma once

#include <cstdint>

#include "core/internal/packed.h"
#include "core/src/cpu/gates.h"
#include "core/src/cpu/packed_matrix.h"
#include "core/src/cpu/small_step.h"

namespace nestrnn::internal {

/// The memory in which a block of rows advances.
struct StepMemory {
  Rows<float> h;
  Rows<float> c;      // for an LSTM
  Rows<float> spare;  // as wide as the sums
};

/// A rough estimate of the time that the gates take for `units` units, in vectors of `lanes`.
double gate_cycles(CellKind kind, int64_t units, int64_t lanes);

/// One layer's packed weights, and the arithmetic of one step.
class RecurrentStep {
 public:
  explicit RecurrentStep(const RecurrentLayer& layer);

  /// The product of the inputs, which needs no state, and so can be done many steps at a time.
  const PackedMatrix& input_product() const { return input_; }

  const PackedMatrix& recurrent() const { return recurrent_; }
  const PackedMatrix& second() const { return second_; }
  const GateKernels& gates() const { return gates_; }
  const GateSettings& settings() const { return settings_; }

  /// As in PackedRecurrent.
  void unpack(RecurrentLayer& layer) const;

  /// A rough estimate of the time of one step, with the product of its inputs.
  double cycles(int64_t rows) const;

  int64_t recurrent_bytes() const { return recurrent_.bytes(); }

  /// The floats between rows of sums, and between rows of state.
  int64_t sums_stride() const { return sums_stride_; }
  int64_t state_stride() const { return state_stride_; }

  /// Advances `rows` rows by one step. `sums` holds their input products, and is overwritten.
  void advance(int64_t rows, Rows<float> sums, const StepMemory& memory, Sweep sweep) const;

 private:
  void project(int64_t rows, const StepMemory& memory) const;

  CellKind kind_;
  GateKernels gates_ = gate_kernels();
  SmallStepKernel small_step_ = nullptr;  // for one row, if it suits the layer
  GateSettings settings_{};
  PackedMatrix input_;
  PackedMatrix recurrent_;
  PackedMatrix second_;  // an LSTM's projection, or the candidate of a GRU that resets first
  Tensor peepholes_;
  float projection_clip_;
  int64_t sums_stride_ = 0;
  int64_t state_stride_ = 0;
};

}  // namespace nestrnn::internal
