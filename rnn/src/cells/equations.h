#pragma once

#include "core/internal/packed.h"
#include "nestrnn/rnn/cell.h"

namespace nestrnn::internal {

template <class T>
Nest<T> lstm_state(const T& c, const T& h) {
  return namedtuple<T>("LSTMStateTuple", {{"c", c}, {"h", h}});
}

/// One step of a built-in cell, in public ops: the definition that the fused kernels are held to.
Step step_by_ops(const RecurrentLayer& layer, const Tensor& x, const Nest<Tensor>& state);

}  // namespace nestrnn::internal
