// From an encoder's final state, a nest of [B, ...], to a decoder's first, which fits the specs.
#pragma once

#include "nestrnn/core/activation.h"
#include "nestrnn/rnn/layers.h"

namespace nestrnn {

/// Zeros, for as many rows.
Nest<Tensor> zero_bridge(const Nest<Tensor>& encoder_state, const Nest<TensorSpec>& decoder_state);

/// The same leaves in the same order, in the decoder's containers.
Nest<Tensor> pass_through_bridge(const Nest<Tensor>& encoder_state,
                                 const Nest<TensorSpec>& decoder_state);

/// Flattens each row of each leaf and joins them, applies `layer` and `activation`, and splits the
/// result over the decoder's leaves.
Nest<Tensor> dense_bridge(const Nest<Tensor>& encoder_state, const Nest<TensorSpec>& decoder_state,
                          const Linear& layer, Activation activation = Activation::linear());

}  // namespace nestrnn
