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
  if (sum.products.size() != (state != nullptr ? 2 : 1) || std::ssize(sum.bias) != step.units())
    return false;
  Gate gate{.input = {}, .recurrent = {}, .bias = sum.bias};
  for (const Product& product : sum.products) {
    if (state != nullptr && product.operand == state && !gate.recurrent.defined()) {
      gate.recurrent = product.weights;
    } else if (product.pick && !gate.input.defined()) {
      if (step.gates.empty()) step.x = *product.pick;
      if (!is_same_step(step.x, *product.pick)) return false;
      gate.input = product.weights;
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

// For an LSTM or RNN, in which only the products tell which operand is the state.
void add_readings(const CellStep& blank, std::initializer_list<const Activated*> gates,
                  std::vector<CellStep>& found) {
  const std::vector<Product>& products = (*gates.begin())->argument.products;
  for (const Product& product : products) {
    CellStep step = blank;
    step.h = products.size() == 1 ? nullptr : product.operand;
    if (std::ranges::all_of(gates, [&](const Activated* gate) {
          return gate->argument.gated == nullptr && add_gate(step, gate->argument, step.h);
        }))
      found.push_back(std::move(step));
  }
}

// h' = o * g(c'), where c' = f * c + i * g(...).
void match_lstm(const Fact& value, std::vector<CellStep>& found) {
  match_either_order(value, "Mul", [&](const Fact& output_gate, const Fact& squashed) {
    const Fact& next_c = without_reshapes(squashed.input(0));
    if (squashed.inputs.size() != 1 || !next_c.is_rows()) return false;
    return match_either_order(next_c, "Add", [&](const Fact& kept, const Fact& admitted) {
      return match_either_order(kept, "Mul", [&](const Fact& forget_gate, const Fact& c) {
        if (!c.is_rows() || c.width() != value.width()) return false;
        return match_either_order(admitted, "Mul", [&](const Fact& input_gate, const Fact& news) {
          if (news.node == nullptr || !squashed.is(news.node->op)) return false;
          const auto i = match_activation(input_gate);
          const auto o = match_activation(output_gate);
          const auto f = match_activation(forget_gate);
          const auto g = match_activation(news);
          if (!i || !o || !f || !g || i->function != o->function || i->function != f->function ||
              g->function.name == "HardSigmoid")
            return false;
          add_readings({.op = "LSTM",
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
  // 1 - f(x) is f(-x) for these alone.
  if (is_negated && !z->function.name.ends_with("Sigmoid")) return false;
  const bool is_folded = z->argument.products.size() == 1;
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
        past->products.size() != (is_folded ? 0 : 1) || !add_gates(reset_gate) ||
        !add_gate(step, n->argument, nullptr))
      return false;
    step.linear_before_reset = true;
    step.bias_rows = std::max(step.bias_rows, past->bias_rows);
    step.gates[2].recurrent_bias = past->bias;
    if (is_folded) return true;
    step.gates[2].recurrent = past->products[0].weights;
    return past->products[0].operand == &h && step.gates[2].recurrent.shape(0) == step.units();
  };
  // n = g(x W + (r * h) R + b)
  const auto resets_before = [&](const Product& product) {
    return product.operand != nullptr && !is_folded &&
           match_either_order(*product.operand, "Mul", [&](const Fact& reset_gate, const Fact& x) {
             return &x == &h && add_gates(reset_gate) &&
                    add_gate(step, n->argument, product.operand);
           });
  };
  if (n->argument.gated != nullptr ? !match_either_order(*n->argument.gated, "Mul", resets_after)
                                   : std::ranges::none_of(n->argument.products, resets_before))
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
    add_readings({.op = "RNN", .functions = {gate->function}, .next_h = &value}, {&*gate}, found);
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
