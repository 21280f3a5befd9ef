#pragma once

#include "support/cells.h"

namespace nestrnn::test {

inline Device gpu() { return Device::cuda(); }

/// Runs `compute` on the CPU and on the GPU, where its results must stay, and compares them.
Verdict agrees(const std::function<Tensors(Device device)>& compute, double tolerance = 1e-5);

/// The same, for a function of some tensors.
Verdict agrees(const Tensors& arguments, const std::function<Tensors(const Tensors&)>& compute,
               double tolerance = 1e-5);

/// Values of both signs, on the CPU.
Tensor sample(const Shape& shape, DType dtype = DType::float32, uint64_t seed = 1);

}  // namespace nestrnn::test
