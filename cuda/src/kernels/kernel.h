// Each kernel takes one plain struct. A header here declares that struct and a function that gives
// the kernel; the host code launches it. So nvcc compiles the kernels, and nothing else.
#pragma once

#include <cstdint>

namespace nestrnn::internal::cuda {

template <class Args>
using Kernel = void (*)(Args);

/// The threads of a block, unless a kernel says otherwise.
inline constexpr int kThreads = 256;

}  // namespace nestrnn::internal::cuda
