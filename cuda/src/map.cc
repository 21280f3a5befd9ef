#include "cuda/src/kernels/map.h"

#include <algorithm>

#include "core/internal/fused_map.h"
#include "core/internal/tensor_access.h"
#include "cuda/src/cuda_backend.h"
#include "nestrnn/core/layout.h"

namespace nestrnn::internal::cuda {
namespace {

static_assert(kMaxMapSteps == FusedMap::kMaxSteps && kMaxMapInputs == FusedMap::kMostInputs);

// Sets the sizes and the inputs, with axes merged wherever all the inputs allow.
void set_inputs(MapArgs& args, std::span<const Tensor> inputs, const Shape& shape) {
  std::vector<Strides> strides;
  strides.reserve(inputs.size());
  for (const Tensor& x : inputs) {
    args.inputs[args.input_count++] = {raw(x), {}, x.dtype() == DType::boolean};
    strides.push_back(broadcast_to(x, shape).strides());
  }
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    if (shape[axis] == 1) continue;
    const int last = args.rank - 1;
    bool merges = last >= 0;
    for (size_t i = 0; i < inputs.size(); ++i) {
      int32_t* own = args.inputs[i].strides;
      own[args.rank] = static_cast<int32_t>(strides[i][axis]);
      merges = merges && own[args.rank] == int64_t{own[last]} * args.sizes[last];
    }
    if (!merges) args.sizes[args.rank++] = 1;
    args.sizes[args.rank - 1] *= static_cast<uint32_t>(shape[axis]);
  }
}

}  // namespace

void CudaBackend::map(std::span<const MapStep> steps, std::span<const Tensor> inputs,
                      const Tensor& out) const {
  MapArgs args{};
  args.count = out.size();
  args.out = raw(out);
  args.gives_bools = out.dtype() == DType::boolean;
  set_inputs(args, inputs, out.shape());
  for (const MapStep& step : steps) {
    MapInstruction& instruction = args.steps[args.step_count++];
    if (const auto* function = std::get_if<Unary>(&step.function)) instruction.function = *function;
    if (const auto* op = std::get_if<BinaryOp>(&step.function)) instruction.op = *op;
    for (const int operand : step.operands)
      instruction.operands[instruction.count++] = static_cast<uint8_t>(operand);
  }
  LaunchShape shape = shape_for(out.size());
  shape.shared_bytes = std::ssize(steps) * kThreads * int64_t{sizeof(float)};
  stream()->launch(map_kernel(), shape, args);
}

}  // namespace nestrnn::internal::cuda
