#include "io/src/onnx/operators/recurrent_cells.h"

#include "core/internal/row_ops.h"
#include "nestrnn/core/ops.h"
#include "rnn/internal/equations.h"
#include "rnn/internal/weights.h"

namespace nestrnn::internal::onnx {
namespace {

CellKind kind_of(Node& node) {
  if (node.op() != "GRU") return node.op() == "LSTM" ? CellKind::lstm : CellKind::rnn;
  return node.flag("linear_before_reset") ? CellKind::gru_reset_after : CellKind::gru_reset_before;
}

// What ONNX specifies for a kind of cell.
struct KindSpec {
  std::vector<std::string> default_activations;
  std::vector<int64_t> gate_order;  // for each of our gates, its index in ONNX's weights
};

// ONNX's gates are in the order i, o, f, g for an LSTM, and z, r, n for a GRU.
KindSpec kind_spec(CellKind kind) {
  if (kind == CellKind::rnn) return {{"Tanh"}, {0}};
  if (kind == CellKind::lstm) return {{"Sigmoid", "Tanh", "Tanh"}, {0, 2, 3, 1}};
  return {{"Sigmoid", "Tanh"}, {1, 0, 2}};
}

// Each value of activation_alpha and activation_beta goes to the next activation that takes one.
std::vector<NodeActivation> activations_of(Node& node, CellKind kind, size_t directions) {
  const std::vector<std::string> defaults = kind_spec(kind).default_activations;
  const size_t count = defaults.size() * directions;
  const auto names = node.find<std::vector<std::string>>("activations");
  // ONNX's default for an RNN lists two activations, whatever the direction.
  require(!names || names->size() == count || (kind == CellKind::rnn && names->size() == 2),
          "expected {} activations", count);
  const auto parameters = [&](std::string_view name) {
    return [values = node.find<std::vector<float>>(name).value_or(std::vector<float>()),
            next = size_t{0}](std::optional<float> otherwise) mutable {
      return otherwise && next < values.size() ? values[next++] : otherwise.value_or(0);
    };
  };
  auto next_alpha = parameters("activation_alpha");
  auto next_beta = parameters("activation_beta");
  std::vector<NodeActivation> activations;
  for (size_t i = 0; i < count; ++i) {
    const std::string& name = names ? (*names)[i] : defaults[i % defaults.size()];
    const ActivationKind* found = find_activation(name);
    if (found == nullptr)
      fail(ErrorCode::unsupported, "the activation {} is not supported", printable(name));
    activations.push_back({found, next_alpha(found->alpha), next_beta(found->beta)});
  }
  return activations;
}

// One direction, with the gates in our order.
struct Direction {
  RecurrentWeights weights;
  Tensor peepholes;
  std::vector<NodeActivation> activations;
};

Tensor reordered(const Tensor& gates, const std::vector<int64_t>& order) {
  const int64_t units = gates.shape(0) / std::ssize(order);
  std::vector<Tensor> parts;
  parts.reserve(order.size());
  for (const int64_t gate : order)
    parts.push_back(slice(gates, 0, gate * units, (gate + 1) * units));
  return concat(parts, 0);
}

// Empty if the fused kernels lack a feature that the node uses.
std::optional<Cell> fused_cell(const RecurrentSettings& settings, const Direction& direction) {
  const std::optional<Activation> f = direction.activations.front().fused();
  const std::optional<Activation> last = direction.activations.back().fused();
  if (settings.clip || settings.couples_gates || !f || !last) return std::nullopt;
  if (settings.kind == CellKind::rnn) return rnn_cell(direction.weights, {*f, settings.precision});
  if (settings.kind != CellKind::lstm)
    return gru_cell(direction.weights,
                    {settings.kind == CellKind::gru_reset_after, *last, *f, settings.precision});
  if (direction.activations[1].fused() != last) return std::nullopt;
  return lstm_cell(direction.weights, {.peepholes = direction.peepholes,
                                       .activation = *last,
                                       .gate_activation = *f,
                                       .precision = settings.precision});
}

// Runs in public ops, and so supports clip, input_forget and every activation.
Cell unfused_cell(const RecurrentSettings& settings, const Direction& direction) {
  const RecurrentLayer layer{.kind = settings.kind,
                             .input_weight = direction.weights.input,
                             .recurrent_weight = direction.weights.recurrent,
                             .bias = direction.weights.bias,
                             .recurrent_bias = direction.weights.recurrent_bias,
                             .peepholes = direction.peepholes};
  // A basic RNN has one activation, which is its candidate's.
  const Equations equations(
      layer, {.gate = direction.activations.front(),
              .candidate = direction.activations[direction.activations.size() > 1 ? 1 : 0],
              .output = direction.activations.back(),
              .clip = settings.clip.value_or(0),
              .couples_gates = settings.couples_gates});
  const TensorSpec h = per_row({layer.outputs()}, layer.input_weight.dtype());
  const CellSpec spec{per_row({layer.inputs()}, h.dtype()), h,
                      carries_c(layer.kind) ? tuple(h, h) : Nest<TensorSpec>(h)};
  return {spec, [equations](const Nest<Tensor>& x, const Nest<Tensor>& state) {
            return equations.step(x.leaf(), state);
          }};
}

}  // namespace

RecurrentSettings::RecurrentSettings(Node& node)
    : kind(kind_of(node)),
      direction(node.choice("direction", {"forward", "reverse", "bidirectional"})),
      directions(direction == "bidirectional" ? 2 : 1),
      units(node.find<int64_t>("hidden_size")),
      clip(node.find<float>("clip")),
      couples_gates(kind == CellKind::lstm && node.flag("input_forget")),
      precision(node.knows({1, 2}) ? node.precision() : Precision::float32),
      activations(activations_of(node, kind, directions)) {
  require(clip.value_or(1) > 0, "expected a clip above zero");
}

std::string RecurrentSettings::text() const {
  std::string text =
      fmt::format("{} {} {} {} {}", static_cast<int>(kind), directions,
                  units ? std::to_string(*units) : "any", clip.value_or(0), couples_gates);
  for (const NodeActivation& activation : activations)
    text += fmt::format(" {} {} {}", activation.kind->name, activation.alpha, activation.beta);
  return text;
}

Cell recurrent_cell(const RecurrentSettings& settings, const Tensor& w, const Tensor& r,
                    const Tensor& bias, const Tensor& peepholes) {
  const auto check = [&](std::string_view name, const Tensor& weight, const Shape& shape) {
    check_weight(name, weight, shape, w, /*rejects_empty=*/true);
  };
  const int64_t count = settings.directions;
  check("R", r, {count, kUnknown, kUnknown});
  const int64_t units = r.shape(2);
  const int64_t gate_rows = gate_count(settings.kind) * units;
  require(settings.units.value_or(units) == units, "hidden_size is not that of R, {}", r);
  check("R", r, {count, gate_rows, units});
  check("W", w, {count, gate_rows, kUnknown});
  if (bias.defined()) check("B", bias, {count, 2 * gate_rows});
  if (peepholes.defined()) check("P", peepholes, {count, 3 * units});

  const auto make = [&](int64_t index) {
    const std::vector<int64_t> order = kind_spec(settings.kind).gate_order;
    Direction direction{
        {reordered(unstack(w)[index], order), reordered(unstack(r)[index], order)}, {}, {}};
    if (bias.defined()) {
      const auto [for_input, for_state] = split<2>(unstack(bias)[index], 0);
      direction.weights.bias = reordered(for_input, order);
      direction.weights.recurrent_bias = reordered(for_state, order);
    }
    if (peepholes.defined())
      direction.peepholes = reordered(reshape(unstack(peepholes)[index], {3, units}), {0, 2, 1});
    const int64_t per_direction = std::ssize(settings.activations) / count;
    direction.activations.assign(settings.activations.begin() + index * per_direction,
                                 settings.activations.begin() + (index + 1) * per_direction);
    const std::optional<Cell> fused = fused_cell(settings, direction);
    return fused ? *fused : unfused_cell(settings, direction);
  };
  return count == 2 ? bidirectional_cell(make(0), make(1)) : make(0);
}

}  // namespace nestrnn::internal::onnx
