// What a fused cell does between its products. Every row is padded to whole vectors.
#pragma once

#include <cstdint>

#include "core/internal/functions.h"
#include "core/src/cpu/gemm.h"

namespace nestrnn::internal {

/// A cell's settings, with H units after padding.
struct GateSettings {
  int64_t units;
  Unary activation;
  Unary gate_activation;
  const float* peepholes;  // [3, H] for i, f and o, or null
  float cell_clip;         // 0 for none

  /// Whether the equations of gates-inl.h apply.
  bool is_standard() const {
    return activation.op == UnaryOp::tanh && gate_activation.op == UnaryOp::sigmoid &&
           peepholes == nullptr && cell_clip == 0;
  }
};

/// The active rows of one step.
struct GateRows {
  int64_t count;
  Rows<float> sums;  // the gates side by side, [i f o g] or [r z n]; overwritten
  Rows<float> h;
  Rows<float> other;  // depends on the kernel: see GateKernels
};

using GateKernel = void (*)(const GateSettings& settings, const GateRows& rows);

struct GateKernels {
  GateKernel rnn;
  GateKernel lstm;             // other: c
  GateKernel gru_reset_after;  // other: the recurrent sums, which `sums` lacks
  GateKernel gru_reset;        // from finished r and z sums; other: receives r * h
  GateKernel gru_update;       // from the z that gru_reset left, and finished n sums
};

/// The kernels for the instruction set in use.
GateKernels gate_kernels();

}  // namespace nestrnn::internal
