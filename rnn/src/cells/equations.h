#pragma once

#include <optional>

#include "core/internal/packed.h"
#include "nestrnn/rnn/layers.h"

namespace nestrnn::internal {

template <class T>
Nest<T> lstm_state(const T& c, const T& h) {
  return namedtuple<T>("LSTMStateTuple", {{"c", c}, {"h", h}});
}

/// One step of a built-in cell, in public ops: the definition that the fused kernels are held to,
/// and the way that gradients and batching take.
class Equations {
 public:
  explicit Equations(const RecurrentLayer& layer);

  Step step(const Tensor& x, const Nest<Tensor>& state) const;

 private:
  Tensor gru(const Tensor& from_input, const Tensor& h) const;
  Step lstm(const Tensor& from_input, Tensor c, Tensor h) const;

  RecurrentLayer layer_;
  Linear input_;
  Linear recurrent_;
  std::optional<Linear>
      second_;  // an LSTM's projection, or the candidate of a GRU that resets first
};

}  // namespace nestrnn::internal
