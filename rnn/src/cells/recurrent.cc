// The basic RNN, the GRU and the LSTM: their checks, and the choice between kernels and ops.
#include <algorithm>
#include <array>
#include <mutex>

#include "core/internal/backend.h"
#include "core/internal/check.h"
#include "core/internal/trace.h"
#include "nestrnn/core/ops.h"
#include "nestrnn/rnn/cells.h"
#include "rnn/internal/equations.h"
#include "rnn/internal/originals.h"
#include "rnn/internal/weights.h"
#include "rnn/src/cell_impl.h"

namespace nestrnn {

using namespace internal;

namespace {

CellSpec spec_for(const RecurrentLayer& layer) {
  const DType dtype = layer.input_weight.dtype();
  const TensorSpec h = per_row({layer.outputs()}, dtype);
  const TensorSpec c = per_row({layer.units()}, dtype);
  return {per_row({layer.inputs()}, dtype), h,
          carries_c(layer.kind) ? namedtuple<TensorSpec>("LSTMStateTuple", {{"c", c}, {"h", h}})
                                : Nest<TensorSpec>(h)};
}

class RecurrentCell final : public CellImpl {
 public:
  explicit RecurrentCell(RecurrentLayer layer)
      : CellImpl(spec_for(layer)), layer_(std::move(layer)) {
    const Tensor& weight = layer_.input_weight;
    const bool traced =
        any_traced(std::array{weight, layer_.recurrent_weight, layer_.bias, layer_.recurrent_bias,
                              layer_.projection, layer_.peepholes});
    if (traced || weight.dtype() != DType::float32) return;
    const FusedDirection direction{.kernel = backend_of(weight).pack(layer_),
                                   .outputs = layer_.outputs(),
                                   .weights = weight.size() + layer_.recurrent_weight.size(),
                                   .has_c = carries_c(layer_.kind)};
    set_plan({{{direction}}, weight.device()});
    if (needs_original(weight, layer_.precision)) return;
    packed_ = direction.kernel;
    for (Tensor* matrix : {&layer_.input_weight, &layer_.recurrent_weight, &layer_.projection})
      *matrix = shape_only(*matrix);
  }

  Step step(const Nest<Tensor>& input, const Nest<Tensor>& state) const override {
    const std::optional<FusedPlan>& fused = plan();
    if (fused && !is_traced(input.leaf()) && !any_traced(state.leaves()))
      return step_fused(*this, *fused, input.leaf(), state);
    const auto is_plain_or_recorded = [](const Tensor& x) {
      return !is_traced(x) || is_recorded(x);
    };
    if (fused && is_plain_or_recorded(input.leaf()) &&
        std::ranges::all_of(state.leaves(), is_plain_or_recorded)) {
      // Record a call of the fused kernel, so that the plan has the kernel's bits and precision.
      Nest<Tensor> next = state;
      fused->record(expand_dims(input.leaf(), 0), {}, false, state.leaves(), next.leaves());
      return {next.leaves().back(), next};
    }
    return equations().step(input.leaf(), state);
  }

 private:
  // Built on first use, because the equations pack the weights again and inference never needs
  // them.
  const Equations& equations() const {
    const std::scoped_lock lock(mutex_);
    if (equations_ == nullptr) {
      RecurrentLayer unpacked = layer_;
      if (packed_ != nullptr) packed_->unpack(unpacked);
      equations_ = std::make_unique<Equations>(unpacked);
    }
    return *equations_;
  }

  RecurrentLayer layer_;
  std::shared_ptr<const PackedRecurrent> packed_;  // holds the matrices if `layer_` has only shapes
  mutable std::mutex mutex_;
  mutable std::unique_ptr<const Equations> equations_;
};

// Checks the weights that all three kinds have. `projection` may be undefined.
RecurrentLayer checked_layer(CellKind kind, const RecurrentWeights& weights,
                             const Tensor& projection = {}) {
  const Tensor& input = weights.input;
  const int64_t gates = gate_count(kind);
  check_float_matrix("input weights", input);
  require(input.shape(0) % gates == 0 && input.size() > 0,
          "input weights: expected [{} * units, inputs], with neither 0, got {}", gates, input);
  const int64_t rows = input.shape(0);
  const int64_t units = rows / gates;
  if (projection.defined()) {
    check_weight("projection", projection, {kUnknown, units}, input);
    require(projection.size() > 0, "projection: expected at least one output, got {}", projection);
  }
  check_weight("recurrent weights", weights.recurrent,
               {rows, projection.defined() ? projection.shape(0) : units}, input);
  if (weights.bias.defined()) check_weight("bias", weights.bias, {rows}, input);
  if (weights.recurrent_bias.defined()) {
    check_weight("recurrent bias", weights.recurrent_bias, {rows}, input);
  }

  RecurrentLayer layer{.kind = kind, .input_weight = input, .recurrent_weight = weights.recurrent};
  const Tensor none = zeros({rows}, input.dtype(), input.device());
  if (kind == CellKind::gru_reset_after) {
    layer.bias = weights.bias.defined() ? weights.bias : none;
    layer.recurrent_bias = weights.recurrent_bias.defined() ? weights.recurrent_bias : none;
  } else {
    layer.bias = add_defined(weights.bias, weights.recurrent_bias);
    if (!layer.bias.defined()) layer.bias = none;
  }
  layer.projection = projection;
  return layer;
}

Cell make_cell(RecurrentLayer layer) {
  check_precision(layer.precision, layer.input_weight);
  for (Tensor* weight : {&layer.input_weight, &layer.recurrent_weight, &layer.bias,
                         &layer.recurrent_bias, &layer.projection, &layer.peepholes}) {
    *weight = owned(*weight);
  }
  return CellImpl::make<RecurrentCell>(std::move(layer));
}

}  // namespace

Cell rnn_cell(const RecurrentWeights& weights, const RnnCellOptions& options) {
  return with_context("rnn_cell", [&] {
    RecurrentLayer layer = checked_layer(CellKind::rnn, weights);
    layer.precision = options.precision;
    layer.activation = options.activation;
    return make_cell(layer);
  });
}

Cell gru_cell(const RecurrentWeights& weights, const GruCellOptions& options) {
  return with_context("gru_cell", [&] {
    RecurrentLayer layer = checked_layer(
        options.reset_after ? CellKind::gru_reset_after : CellKind::gru_reset_before, weights);
    layer.precision = options.precision;
    layer.activation = options.activation;
    layer.gate_activation = options.gate_activation;
    return make_cell(layer);
  });
}

Cell lstm_cell(const RecurrentWeights& weights, const LstmCellOptions& options) {
  return with_context("lstm_cell", [&] {
    RecurrentLayer layer = checked_layer(CellKind::lstm, weights, options.projection);
    if (options.peepholes.defined()) {
      check_weight("peepholes", options.peepholes, {3, layer.units()}, weights.input);
    }
    require(options.cell_clip >= 0 && options.projection_clip >= 0,
            "expected clips of 0 or more, got {} and {}", options.cell_clip,
            options.projection_clip);
    require(options.projection_clip == 0 || options.projection.defined(),
            "projection_clip is set, but there is no projection");
    if (options.forget_bias != 0) {
      const auto [i, f, g, o] = split<4>(layer.bias, 0);
      layer.bias = concat({i, f + options.forget_bias, g, o}, 0);
    }
    layer.peepholes = options.peepholes;
    layer.precision = options.precision;
    layer.activation = options.activation;
    layer.gate_activation = options.gate_activation;
    layer.cell_clip = options.cell_clip;
    layer.projection_clip = options.projection_clip;
    return make_cell(layer);
  });
}

}  // namespace nestrnn
