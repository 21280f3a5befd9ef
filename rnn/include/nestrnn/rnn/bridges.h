// Bridges turn an encoder's final state, a nest of [B, ...], into a decoder's initial state, which
// fits the specs in `decoder_state`.
#pragma once

#include "nestrnn/core/activation.h"
#include "nestrnn/rnn/layers.h"

namespace nestrnn {

/// A zero state for the decoder, with the encoder state's batch size and device.
Nest<Tensor> zero_bridge(const Nest<Tensor>& encoder_state, const Nest<TensorSpec>& decoder_state);

/// The encoder state's leaves, in order, packed into the structure of the decoder's state.
Nest<Tensor> pass_through_bridge(const Nest<Tensor>& encoder_state,
                                 const Nest<TensorSpec>& decoder_state);

/// Flattens each leaf to [B, features], concatenates the leaves, applies `layer` and `activation`,
/// and splits the result over the decoder's leaves.
Nest<Tensor> dense_bridge(const Nest<Tensor>& encoder_state, const Nest<TensorSpec>& decoder_state,
                          const Linear& layer, Activation activation = Activation::linear());

}  // namespace nestrnn
