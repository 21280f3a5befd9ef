// One row's step of a small LSTM or GRU, with the gates as the product's epilogue. A step so short
// is bound by latency, and here one group's activations overlap the next group's product. The
// result is bit-identical to the gemm followed by the kernels of gates.h.
#pragma once

#include <cstdint>

#include "core/src/cpu/gemm.h"

namespace nestrnn::internal {

struct SmallStep {
  int64_t units;      // padded to whole vectors
  Panels weights;     // float32, with the gates in the order of gates.h
  const float* bias;  // for a GRU, of the recurrent product
  const float* sums;  // of the inputs
  float* h;
  float* c;      // for an LSTM
  float* spare;  // as wide as h
};

using SmallStepKernel = void (*)(const SmallStep& step);

/// Both have sigmoid gates and tanh. The LSTM has no peepholes or clip, and the GRU resets after.
struct SmallStepKernels {
  SmallStepKernel lstm;
  SmallStepKernel gru;
};

SmallStepKernels small_step_kernels();

}  // namespace nestrnn::internal
