// Turns code that is written in ops into plans, which give the same bits. The code is traced: it is
// called once for each shape, on tensors with no elements, and not again. So it can't read its
// arguments on the host, and what it captures counts as constant. Under `value_and_grad` or
// `vectorized_map` it is simply called, as is a function on a GPU. Threads may share what `compile`
// returns.
#pragma once

#include <functional>

#include "nestrnn/rnn/cell.h"
#include "nestrnn/rnn/raw_rnn.h"

namespace nestrnn {

struct CompileOptions {
  /// The cell's step function takes and gives one row of each leaf, without the batch axis. Its
  /// spec has that axis, as always.
  bool per_example = false;
};

/// A cell that is compiled or fused already is returned as it is.
Cell compile(const Cell& cell, const CompileOptions& options = {});

/// For the body of a `while_loop`, or any other function.
std::function<Nest<Tensor>(const Nest<Tensor>&)> compile(
    std::function<Nest<Tensor>(const Nest<Tensor>&)> function);

/// For the step of a `scan`.
std::function<Nest<Tensor>(const Nest<Tensor>&, const Nest<Tensor>&)> compile(
    std::function<Nest<Tensor>(const Nest<Tensor>&, const Nest<Tensor>&)> function);

/// For the loop function of `raw_rnn`. It gets the time as an int64 scalar on the CPU, and knows
/// the first call by its Nones.
LoopFunction compile(
    std::function<LoopStep(const Tensor& time, const Nest<Tensor>& output,
                           const Nest<Tensor>& state, const Nest<Tensor>& loop_state)>
        function);

}  // namespace nestrnn
