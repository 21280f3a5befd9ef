#include "io/src/onnx/recurrences/step.h"

#include <algorithm>
#include <array>

#include "core/internal/tensor_access.h"
#include "io/src/onnx/recurrences/activation.h"
#include "nestrnn/core/ops.h"

namespace nestrnn::internal::onnx::recurrences {
namespace {

// Adds a gate whose argument is x W + state R + bias, or with a null `state` just x W + bias.
bool add_gate(CellStep& step, const Affine& sum, const Fact* state) {
  if (sum.matmuls.size() != (state != nullptr ? 2 : 1) || std::ssize(sum.bias) != step.units())
    return false;
  Gate gate{.input = {}, .recurrent = {}, .bias = sum.bias};
  for (const MatMulTerm& matmul : sum.matmuls) {
    if (state != nullptr && matmul.operand == state && !gate.recurrent.defined()) {
      gate.recurrent = matmul.weights;
    } else if (matmul.time_slice && !gate.input.defined()) {
      if (step.gates.empty()) step.x = *matmul.time_slice;
      if (!is_same_step(step.x, *matmul.time_slice)) return false;
      gate.input = matmul.weights;
    } else {
      return false;
    }
  }
  if (state != nullptr && (!state->is_rows() || state->width() != step.units() ||
                           gate.recurrent.shape(0) != step.units()))
    return false;
  if (!step.gates.empty() && gate.input.shape() != step.gates[0].input.shape()) return false;
  step.bias_rows = std::max(step.bias_rows, sum.bias_rows);
  step.gates.push_back(std::move(gate));
  return true;
}

// Adds a step for each matmul operand that could be the state. In an LSTM or RNN, nothing else
// shows which operand that is.
void add_matches(const CellStep& blank, std::initializer_list<const Activated*> gates,
                 std::vector<CellStep>& found) {
  const std::vector<MatMulTerm>& matmuls = (*gates.begin())->argument.matmuls;
  for (const MatMulTerm& matmul : matmuls) {
    CellStep step = blank;
    step.h = matmuls.size() == 1 ? nullptr : matmul.operand;
    if (std::ranges::all_of(gates, [&](const Activated* gate) {
          return gate->argument.gated == nullptr && add_gate(step, gate->argument, step.h);
        }))
      found.push_back(std::move(step));
  }
}

// h' = o * g(c'), where c' = f * c + i * g(...).
void match_lstm(const Fact& value, std::vector<CellStep>& found) {
  match_either_order(value, "Mul", [&](const Fact& output_gate, const Fact& activated_c) {
    const Fact& next_c = without_reshapes(activated_c.input(0));
    if (activated_c.inputs.size() != 1 || !next_c.is_rows()) return false;
    return match_either_order(next_c, "Add", [&](const Fact& kept, const Fact& written) {
      return match_either_order(kept, "Mul", [&](const Fact& forget_gate, const Fact& c) {
        if (!c.is_rows() || c.width() != value.width()) return false;
        return match_either_order(
            written, "Mul", [&](const Fact& input_gate, const Fact& candidate) {
              if (candidate.node == nullptr || !activated_c.is(candidate.node->op)) return false;
              const auto i = match_activation(input_gate);
              const auto o = match_activation(output_gate);
              const auto f = match_activation(forget_gate);
              const auto g = match_activation(candidate);
              if (!i || !o || !f || !g || i->function != o->function ||
                  i->function != f->function || g->function.name == "HardSigmoid")
                return false;
              add_matches({.op = "LSTM",
                           .functions = {i->function, g->function, g->function},
                           .c = &c,
                           .next_h = &value,
                           .next_c = &next_c},
                          {&*i, &*o, &*f, &*g}, found);
              return !found.empty();
            });
      });
    });
  });
}

// Calls `match(z, a, b)` for each reading of `value` as z * a + (1 - z) * b, or z * (a - b) + b.
template <class Match>
bool match_interpolation(const Fact& value, const Match& match) {
  return match_either_order(value, "Add", [&](const Fact& first, const Fact& second) {
    return match_either_order(first, "Mul", [&](const Fact& z, const Fact& a) {
      if (a.is("Sub") && &without_reshapes(a.input(1)) == &second &&
          match(z, without_reshapes(a.input(0)), second))
        return true;
      return match_either_order(second, "Mul", [&](const Fact& rest, const Fact& b) {
        return rest.is("Sub") && rest.input(0).scalar() == 1.0F &&
               &without_reshapes(rest.input(1)) == &z && match(z, a, b);
      });
    });
  });
}

// h' = z * h + (1 - z) * n; or the other way round, where `is_negated`.
bool match_gru(const Fact& value, const Fact& update_gate, const Fact& h, const Fact& candidate,
               bool is_negated, std::vector<CellStep>& found) {
  const auto z = match_activation(update_gate);
  const auto n = z ? match_activation(candidate) : std::nullopt;
  if (!n || !h.is_rows() || h.width() != value.width()) return false;
  // 1 - f(x) equals f(-x) only for Sigmoid and HardSigmoid.
  if (is_negated && !z->function.name.ends_with("Sigmoid")) return false;
  const bool is_folded = z->argument.matmuls.size() == 1;
  if (is_folded && !is_zeros(h)) return false;

  CellStep step;
  const auto add_gates = [&](const Fact& reset_gate) {
    step = {.op = "GRU", .functions = {z->function, n->function}, .h = &h, .next_h = &value};
    const auto r = match_activation(reset_gate);
    return r && r->function == z->function &&
           std::ranges::all_of(std::array{&z->argument, &r->argument}, [&](const Affine* sum) {
             return sum->gated == nullptr && add_gate(step, *sum, is_folded ? nullptr : &h);
           });
  };
  // n = g(x W + b + r * (h R + b'))
  const auto resets_after = [&](const Fact& reset_gate, const Fact& scaled) {
    const std::optional<Affine> past = affine_form(scaled);
    if (!past || past->gated != nullptr || scaled.width() != value.width() ||
        past->matmuls.size() != (is_folded ? 0 : 1) || !add_gates(reset_gate) ||
        !add_gate(step, n->argument, nullptr))
      return false;
    step.linear_before_reset = true;
    step.bias_rows = std::max(step.bias_rows, past->bias_rows);
    step.gates[2].recurrent_bias = past->bias;
    if (is_folded) return true;
    step.gates[2].recurrent = past->matmuls[0].weights;
    return past->matmuls[0].operand == &h && step.gates[2].recurrent.shape(0) == step.units();
  };
  // n = g(x W + (r * h) R + b)
  const auto resets_before = [&](const MatMulTerm& matmul) {
    return matmul.operand != nullptr && !is_folded &&
           match_either_order(*matmul.operand, "Mul", [&](const Fact& reset_gate, const Fact& x) {
             return &x == &h && add_gates(reset_gate) &&
                    add_gate(step, n->argument, matmul.operand);
           });
  };
  if (n->argument.gated != nullptr ? !match_either_order(*n->argument.gated, "Mul", resets_after)
                                   : std::ranges::none_of(n->argument.matmuls, resets_before))
    return false;
  step.gates[0].is_negated = is_negated;
  found.push_back(std::move(step));
  return true;
}

bool is_same_weights(const Tensor& a, const Tensor& b) {
  if (!b.defined() || a.shape() != b.shape()) return false;
  return (raw<float>(a) == raw<float>(b) && a.strides() == b.strides()) ||
         reduce_all(equal(a, b)).item<bool>();
}

}  // namespace

std::vector<CellStep> match_steps(const Fact& value) {
  std::vector<CellStep> found;
  if (!value.is_rows()) return found;
  match_lstm(value, found);
  match_interpolation(value, [&](const Fact& z, const Fact& a, const Fact& b) {
    return match_gru(value, z, a, b, false, found) || match_gru(value, z, b, a, true, found);
  });
  if (const auto gate = match_activation(value))
    add_matches({.op = "RNN", .functions = {gate->function}, .next_h = &value}, {&*gate}, found);
  return found;
}

bool is_same_cell(const CellStep& first, const CellStep& later) {
  const auto is_same_gate = [](const Gate& a, const Gate& b) {
    return a.is_negated == b.is_negated && a.bias == b.bias &&
           a.recurrent_bias == b.recurrent_bias && b.recurrent.defined() &&
           is_same_weights(a.input, b.input) &&
           (!a.recurrent.defined() || is_same_weights(a.recurrent, b.recurrent));
  };
  return first.op == later.op && first.linear_before_reset == later.linear_before_reset &&
         first.functions == later.functions &&
         std::ranges::equal(first.gates, later.gates, is_same_gate);
}

bool is_zeros(const Fact& value) {
  const Tensor& x = value.constant;
  return value.is_zero ||
         (x.defined() && x.dtype() == DType::float32 && reduce_all(equal(x, 0)).item<bool>());
}

}  // namespace nestrnn::internal::onnx::recurrences
