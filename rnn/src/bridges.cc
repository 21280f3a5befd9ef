#include "nestrnn/rnn/bridges.h"

#include "nest/internal/checks.h"
#include "nest/internal/sequences.h"
#include "nestrnn/core/ops.h"
#include "nestrnn/nest/algorithms.h"
#include "nestrnn/rnn/initial_state.h"

namespace nestrnn {

using namespace internal;

Nest<Tensor> zero_bridge(const Nest<Tensor>& encoder_state, const Nest<TensorSpec>& decoder_state) {
  const int64_t batch = count_rows("zero_bridge: encoder_state", encoder_state);
  return zero_state(decoder_state, batch, encoder_state.leaves()[0].device());
}

Nest<Tensor> pass_through_bridge(const Nest<Tensor>& encoder_state,
                                 const Nest<TensorSpec>& decoder_state) {
  return with_context("pass_through_bridge", [&] {
    Nest<Tensor> state = pack_sequence_as(decoder_state, encoder_state.leaves());
    check_fits("decoder_state", decoder_state, count_rows("encoder_state", encoder_state), state);
    return state;
  });
}

Nest<Tensor> dense_bridge(const Nest<Tensor>& encoder_state, const Nest<TensorSpec>& decoder_state,
                          const Linear& layer, Activation activation) {
  return with_context("dense_bridge", [&] {
    const int64_t batch = count_rows("encoder_state", encoder_state);
    check_batch_axis("decoder_state", decoder_state, false);
    std::vector<Tensor> parts;
    for (const Tensor& leaf : encoder_state.leaves())
      parts.push_back(reshape(leaf, {batch, leaf.shape().without_axis(0).elements()}));
    std::vector<int64_t> widths;
    for (const TensorSpec& spec : decoder_state.leaves())
      widths.push_back(with_batch(spec, 1).shape().elements());

    const auto shaped = [&](const Tensor& part, const TensorSpec& spec) {
      return reshape(part, with_batch(spec, batch).shape());
    };
    const Tensor mixed = activation(layer(concat(parts, 1)));
    Nest<Tensor> state = map_structure(
        shaped, pack_sequence_as(decoder_state, split(mixed, widths, 1)), decoder_state);
    check_fits("decoder_state", decoder_state, batch, state);
    return state;
  });
}

}  // namespace nestrnn
