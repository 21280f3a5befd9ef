#include "io/src/onnx/operators/recurrent_cells.h"

#include "core/internal/row_ops.h"
#include "nestrnn/core/ops.h"
#include "nestrnn/rnn/layers.h"

namespace nestrnn::internal::onnx {
namespace {

CellKind kind_of(Node& node) {
  if (node.op() != "GRU") return node.op() == "LSTM" ? CellKind::lstm : CellKind::rnn;
  return node.flag("linear_before_reset") ? CellKind::gru_reset_after : CellKind::gru_reset_before;
}

std::vector<std::string> default_functions(CellKind kind) {
  if (kind == CellKind::rnn) return {"Tanh"};
  if (kind == CellKind::lstm) return {"Sigmoid", "Tanh", "Tanh"};
  return {"Sigmoid", "Tanh"};
}

// Each parameter goes to the next function that has one.
std::vector<Function> functions_of(Node& node, CellKind kind, size_t directions) {
  const std::vector<std::string> defaults = default_functions(kind);
  const size_t count = defaults.size() * directions;
  const auto names = node.find<std::vector<std::string>>("activations");
  // An RNN's own default lists two, whatever its direction.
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
  std::vector<Function> functions;
  for (size_t i = 0; i < count; ++i) {
    const std::string& name = names ? (*names)[i] : defaults[i % defaults.size()];
    const ActivationKind* found = find_activation(name);
    if (found == nullptr)
      fail(ErrorCode::unsupported, "the activation {} is not supported", printable(name));
    functions.push_back({found, next_alpha(found->alpha), next_beta(found->beta)});
  }
  return functions;
}

// One direction, with the gates in our order.
struct Direction {
  RecurrentWeights weights;
  Tensor peepholes;
  std::vector<Function> functions;
};

Tensor reordered(const Tensor& gates, const std::vector<int64_t>& order) {
  const int64_t units = gates.shape(0) / std::ssize(order);
  std::vector<Tensor> parts;
  parts.reserve(order.size());
  for (const int64_t gate : order)
    parts.push_back(slice(gates, 0, gate * units, (gate + 1) * units));
  return concat(parts, 0);
}

// ONNX has i, o, f, g and z, r, n.
std::vector<int64_t> gate_order(CellKind kind) {
  if (kind == CellKind::rnn) return {0};
  return kind == CellKind::lstm ? std::vector<int64_t>{0, 2, 3, 1} : std::vector<int64_t>{1, 0, 2};
}

std::optional<Cell> fused_cell(const RecurrentSettings& settings, const Direction& one) {
  const std::optional<Activation> f = one.functions.front().fused();
  const std::optional<Activation> last = one.functions.back().fused();
  if (settings.clip || settings.couples_gates || !f || !last) return std::nullopt;
  if (settings.kind == CellKind::rnn) return rnn_cell(one.weights, {*f, settings.precision});
  if (settings.kind != CellKind::lstm)
    return gru_cell(one.weights,
                    {settings.kind == CellKind::gru_reset_after, *last, *f, settings.precision});
  if (one.functions[1].fused() != last) return std::nullopt;
  return lstm_cell(one.weights, {.peepholes = one.peepholes,
                                 .activation = *last,
                                 .gate_activation = *f,
                                 .precision = settings.precision});
}

// The specification's equations, for what the fused cells lack.
class PlainCell {
 public:
  PlainCell(RecurrentSettings settings, Direction one)
      : settings_(std::move(settings)),
        one_(std::move(one)),
        input_(one_.weights.input, one_.weights.bias),
        recurrent_(one_.weights.recurrent, one_.weights.recurrent_bias) {}

  CellSpec spec() const {
    const TensorSpec h = per_row({recurrent_.inputs()}, one_.weights.input.dtype());
    return {per_row({input_.inputs()}, h.dtype()), h,
            settings_.kind == CellKind::lstm ? tuple(h, h) : Nest<TensorSpec>(h)};
  }

  Step step(const Tensor& x, const Nest<Tensor>& state) const {
    if (settings_.kind == CellKind::lstm) return lstm(x, state[0], state[1]);
    const Tensor h =
        settings_.kind == CellKind::rnn ? gate(0, input_(x) + recurrent_(state)) : gru(x, state);
    return {h, h};
  }

 private:
  Tensor gate(size_t function, const Tensor& sum) const {
    const std::optional<float> limit = settings_.clip;
    return one_.functions[function](limit ? clip(sum, -*limit, *limit) : sum);
  }

  Step lstm(const Tensor& x, const Tensor& c, const Tensor& h) const {
    const auto peep = [&](const Tensor& sum, int64_t row, const Tensor& cell) {
      return one_.peepholes.defined() ? sum + index_along(one_.peepholes, 0, row) * cell : sum;
    };
    const auto [i, f, g, o] = split<4>(input_(x) + recurrent_(h), 1);
    const Tensor admitted = gate(0, peep(i, 0, c));
    const Tensor kept = settings_.couples_gates ? 1 - admitted : gate(0, peep(f, 1, c));
    const Tensor next = kept * c + admitted * gate(1, g);
    const Tensor output = gate(0, peep(o, 2, next)) * one_.functions[2](next);
    return {output, tuple(next, output)};
  }

  Tensor gru(const Tensor& x, const Tensor& h) const {
    const auto [xr, xz, xn] = split<3>(input_(x), 1);
    const auto [hr, hz, hn] = split<3>(recurrent_(h), 1);
    const Tensor r = gate(0, xr + hr);
    const Tensor z = gate(0, xz + hz);
    const Tensor past =
        settings_.kind == CellKind::gru_reset_after ? r * hn : split<3>(recurrent_(r * h), 1)[2];
    return z * h + (1 - z) * gate(1, xn + past);
  }

  RecurrentSettings settings_;
  Direction one_;
  Linear input_;
  Linear recurrent_;
};

void check_weight(std::string_view name, const Tensor& weight, const Shape& shape, DType dtype) {
  const TensorSpec expected(shape, dtype);
  require(expected.accepts(weight) && weight.size() > 0, "{}: expected {}, got {}", name, expected,
          weight);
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
      functions(functions_of(node, kind, directions)) {
  require(clip.value_or(1) > 0, "expected a clip above zero");
}

std::string RecurrentSettings::text() const {
  std::string text =
      fmt::format("{} {} {} {} {}", static_cast<int>(kind), directions,
                  units ? std::to_string(*units) : "any", clip.value_or(0), couples_gates);
  for (const Function& function : functions)
    text += fmt::format(" {} {} {}", function.kind->name, function.alpha, function.beta);
  return text;
}

Cell recurrent_cell(const RecurrentSettings& settings, const Tensor& w, const Tensor& r,
                    const Tensor& bias, const Tensor& peepholes) {
  const int64_t count = settings.directions;
  check_weight("R", r, {count, kUnknown, kUnknown}, w.dtype());
  const int64_t units = r.shape(2);
  const int64_t sums = gate_count(settings.kind) * units;
  require(settings.units.value_or(units) == units, "hidden_size is not that of R, {}", r);
  check_weight("R", r, {count, sums, units}, w.dtype());
  check_weight("W", w, {count, sums, kUnknown}, w.dtype());
  if (bias.defined()) check_weight("B", bias, {count, 2 * sums}, w.dtype());
  if (peepholes.defined()) check_weight("P", peepholes, {count, 3 * units}, w.dtype());

  const auto make = [&](int64_t side) {
    const std::vector<int64_t> order = gate_order(settings.kind);
    Direction one{{reordered(unstack(w)[side], order), reordered(unstack(r)[side], order)}, {}, {}};
    if (bias.defined()) {
      const auto [for_input, for_state] = split<2>(unstack(bias)[side], 0);
      one.weights.bias = reordered(for_input, order);
      one.weights.recurrent_bias = reordered(for_state, order);
    }
    if (peepholes.defined())
      one.peepholes = reordered(reshape(unstack(peepholes)[side], {3, units}), {0, 2, 1});
    const int64_t each = std::ssize(settings.functions) / count;
    one.functions.assign(settings.functions.begin() + side * each,
                         settings.functions.begin() + (side + 1) * each);
    const std::optional<Cell> fused = fused_cell(settings, one);
    return fused ? *fused : Cell(PlainCell(settings, one));
  };
  return count == 2 ? bidirectional_cell(make(0), make(1)) : make(0);
}

}  // namespace nestrnn::internal::onnx
