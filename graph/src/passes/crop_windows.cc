// A streamed causal convolution has one window along time, over a cache and the new frame. With a
// dilation it reads only a few frames of that cache, so the others need never be loaded.
#include <algorithm>

#include "graph/src/passes/passes.h"

namespace nestrnn::internal::graph {
namespace {

// Replaces the instruction's input by a slice along `axis`, if that leaves anything out.
void crop(Program& program, Instruction& instruction, int axis, std::vector<Instruction>& result) {
  auto& [weights, windows] = std::get<primitive::Convolution>(instruction.operation);
  WindowAxis& window = windows[axis - 2];
  const bool is_transposed = weights->is_transposed();
  if (window.outputs != 1 || window.dilation == 1 || (is_transposed && window.stride != 1)) return;

  // The taps read indices origin + i * dilation, in reverse order for a transposed convolution.
  Shape shape = program.values[instruction.inputs[0]].shape;
  const int64_t origin = is_transposed ? window.before - window.span() + 1 : -window.before;
  const int64_t first = ceil_div(std::max<int64_t>(-origin, 0), window.dilation);
  const int64_t end =
      std::min(window.taps, ceil_div(std::max<int64_t>(shape[axis] - origin, 0), window.dilation));
  if (end <= first) return;

  shape[axis] = end - first;
  const ValueId cropped = program.add_value(DType::float32, shape);
  result.push_back({primitive::Slice{axis, origin + first * window.dilation, window.dilation},
                    instruction.inputs,
                    {cropped},
                    instruction.nodes});
  instruction.inputs = {cropped};
  window.dilation = 1;
  window.before = is_transposed ? window.taps - 1 - first : first;
}

}  // namespace

void crop_windows(Program& program) {
  std::vector<Instruction> result;
  for (Instruction& instruction : program.instructions) {
    if (instruction.is<primitive::Convolution>()) {
      for (const int axis : {2, 3}) crop(program, instruction, axis, result);
    }
    result.push_back(std::move(instruction));
  }
  program.instructions = std::move(result);
}

}  // namespace nestrnn::internal::graph
