// Feng and others, "Were RNNs All We Needed?" (2024), in the form that trains in log space.
#include <optional>

#include "nestrnn/core/ops.h"
#include "rnn/src/cells/named_weights.h"

namespace nestrnn {

Cell min_gru_cell(const LayerWeights& weights) {
  internal::NamedWeights w("min_gru_cell", weights);
  const Linear in = w.linear("to_hidden_and_gate", kUnknown, kUnknown);
  const int64_t units = w.divide_exactly("to_hidden_and_gate", in.outputs(), 2);
  const std::optional<Linear> out =
      w.has("to_out.weight") ? std::optional(w.linear("to_out", kUnknown, units)) : std::nullopt;

  return w.cell({.input = w.rows({in.inputs()}),
                 .output = w.rows({out ? out->outputs() : units}),
                 .state = w.rows({units})},
                [=](const Tensor& x, const Tensor& h) {
                  const auto [raw, gate] = split<2>(in(x), 1);
                  const Tensor candidate = where(less(raw, 0), sigmoid(raw), raw + 0.5);
                  const Tensor next = h + sigmoid(gate) * (candidate - h);
                  return Step{out ? (*out)(next) : next, next};
                });
}

}  // namespace nestrnn
