// Compiles code that is written in ops into plans, which give the same bits. The code is traced: it
// is called once for each shape, on tensors with no elements, and not again. So the code can't read
// its arguments on the host, and what it captures counts as constant. Under `value_and_grad` or
// `vectorized_map` the code runs eagerly, as does a function on a GPU. Threads may share what
// `compile` returns.
#pragma once

#include <functional>

#include "nestrnn/rnn/cell.h"
#include "nestrnn/rnn/raw_rnn.h"

namespace nestrnn {

/// Options for compiling a cell.
struct CompileOptions {
  /// If true, the cell's step function takes and returns one row of each leaf, without the batch
  /// axis. The cell's spec still has the batch axis.
  bool per_example = false;
};

/// Compiles a cell's step. A cell that is already compiled or fused is returned as it is.
Cell compile(const Cell& cell, const CompileOptions& options = {});

/// Compiles a function of one nest, such as the body of a `while_loop`.
std::function<Nest<Tensor>(const Nest<Tensor>&)> compile(
    std::function<Nest<Tensor>(const Nest<Tensor>&)> function);

/// Compiles a function of two nests, such as the step of a `scan`.
std::function<Nest<Tensor>(const Nest<Tensor>&, const Nest<Tensor>&)> compile(
    std::function<Nest<Tensor>(const Nest<Tensor>&, const Nest<Tensor>&)> function);

/// Compiles the loop function of `raw_rnn`. The function gets the time as an int64 scalar on the
/// CPU, and can recognise the first call because the three nests are None.
LoopFunction compile(
    std::function<LoopStep(const Tensor& time, const Nest<Tensor>& output,
                           const Nest<Tensor>& state, const Nest<Tensor>& loop_state)>
        function);

}  // namespace nestrnn
