// The equations of an LSTM and a GRU with the default activations (sigmoid and tanh), for one
// vector of units. Highway includes this once for each instruction set.
#if defined(NESTRNN_GATES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef NESTRNN_GATES_INL_H
#undef NESTRNN_GATES_INL_H
#else
#define NESTRNN_GATES_INL_H
#endif

#include "core/src/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nestrnn::internal::HWY_NAMESPACE {

/// sigmoid(gate) tanh(x), with one division. It gives 0 where the gate is below 1e-28.
HWY_INLINE Vec gated_tanh(Vec gate, Vec x) {
  const Quotient a = sigmoid_quotient(gate);
  const Quotient b = tanh_quotient(x);
  return hn::Div(hn::Mul(a.numerator, b.numerator), hn::Mul(a.denominator, b.denominator));
}

/// An LSTM's next c, from the sums of its gates. Its next h is gated_tanh(o, c).
HWY_INLINE Vec lstm_cell_state(Vec i, Vec f, Vec g, Vec c) {
  return hn::MulAdd(Sigmoid{}(f), c, gated_tanh(i, g));
}

/// A GRU's next h, z h + (1 - z) n, in the form that is exact when z saturates either way.
HWY_INLINE Vec gru_blend(Vec z, Vec h, Vec n) {
  return hn::MulAdd(z, h, hn::Mul(hn::Sub(splat(1), z), n));
}

}  // namespace nestrnn::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
