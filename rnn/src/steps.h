// What the loops share: the rule for finished rows, and the check of the initial state.
#pragma once

#include <cstdint>
#include <string_view>

#include "nest/internal/sequences.h"
#include "nestrnn/core/spec.h"
#include "nestrnn/nest/nest.h"
#include "rnn/internal/run.h"

namespace nestrnn::internal {

/// The one rule for finished rows. Where `live` [B] is false, the output becomes zeros, and the
/// state goes back to `previous`. A scalar has no rows, and is updated while any row is live.
void mask_step(const Tensor& live, const Nest<Tensor>& previous, Step& step);

/// Zeros in the rows where `live` is false, so that a cell never sees the padding.
Nest<Tensor> mask_input(const Tensor& live, const Nest<Tensor>& input);

/// `mask_input` for all steps of a time-major sequence at once.
Nest<Tensor> zero_padding(const Nest<Tensor>& sequence, const Lengths& lengths);

/// Zeros [steps, batch, ...] for the specs of one step. Other unknown sizes become 0.
Nest<Tensor> zero_steps(const Nest<TensorSpec>& specs, int64_t steps, int64_t batch, Device device);

/// Reverses each row of a time-major sequence within its length. Scalar leaves are unchanged.
Nest<Tensor> reverse_rows(const Nest<Tensor>& sequence, const Tensor& lengths);

/// Checks a state in which None stands for the initial values, as a whole or in any leaf.
void check_initial_state(std::string_view root, const Nest<TensorSpec>& specs,
                         const Nest<Tensor>& state, int64_t batch, Device device);

}  // namespace nestrnn::internal
