#include "cuda/src/kernels/map.h"
#include "cuda/src/kernels/threads.cuh"

namespace nestrnn::internal::cuda {
namespace {

class Element {
 public:
  __device__ Element(const MapArgs& args, uint32_t index) : args_(args) {
#pragma unroll
    for (int axis = 0; axis < kMaxRank; ++axis) {
      // The last axis needs no division, so contiguous inputs have none.
      const uint32_t rest = axis + 1 < args.rank ? index / args.sizes[axis] : 0;
      along_[axis] = static_cast<int32_t>(index - rest * args.sizes[axis]);
      index = rest;
    }
  }

  __device__ float compute() const {
    float result = 0;
    for (int i = 0; i < args_.step_count; ++i) {
      const MapInstruction& step = args_.steps[i];
      const float a = operand(step.operands[0]);
      const float b = step.count > 1 ? operand(step.operands[1]) : 0;
      if (step.count == 1) {
        result = apply(step.function, a);
      } else if (step.count == 3) {
        result = a != 0 ? b : operand(step.operands[2]);
      } else {
        result = is_comparison(step.op) ? static_cast<float>(compare(step.op, a, b))
                                        : combine(step.op, a, b);
      }
      result_of(i) = result;
    }
    return result;
  }

 private:
  __device__ static float& result_of(int step) {
    return shared<float>()[step * kThreads + static_cast<int>(threadIdx.x)];
  }

  __device__ float operand(int number) const {
    if (number >= args_.input_count) return result_of(number - args_.input_count);
    const MapInput& input = args_.inputs[number];
    int32_t at = 0;
#pragma unroll
    for (int axis = 0; axis < kMaxRank; ++axis)
      at += axis < args_.rank ? along_[axis] * input.strides[axis] : 0;
    return input.is_bool ? static_cast<float>(static_cast<const bool*>(input.data)[at])
                         : static_cast<const float*>(input.data)[at];
  }

  const MapArgs& args_;
  int32_t along_[kMaxRank];
};

__global__ void map_elements(const __grid_constant__ MapArgs args) {
  for_each_index(args.count, [&](int64_t i) {
    const float result = Element(args, static_cast<uint32_t>(i)).compute();
    if (args.gives_bools) {
      static_cast<bool*>(args.out)[i] = result != 0;
    } else {
      static_cast<float*>(args.out)[i] = result;
    }
  });
}

}  // namespace

Kernel<MapArgs> map_kernel() { return map_elements; }

}  // namespace nestrnn::internal::cuda
