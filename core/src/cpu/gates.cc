// Each kernel is a few short passes over a row that is in the first-level cache. The processor
// overlaps the iterations of a short pass, which it can't do for one long chain of activations.
#include "core/src/cpu/gates.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/src/cpu/gates.cc"
#include <hwy/foreach_target.h>
#include "core/src/cpu/gates-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace nestrnn::internal::HWY_NAMESPACE {
namespace {

struct ActivatePass {
  const float* in;
  float* out;
  int64_t count;

  template <class Function>
  HWY_INLINE void operator()(Function function) const {
    for (int64_t i = 0; i < count; i += kLanes) store(function(load(in + i)), out + i);
  }
};

// out = gate * function(in).
struct GatedPass {
  const float* in;
  const float* gate;
  float* out;
  int64_t count;

  template <class Function>
  HWY_INLINE void operator()(Function function) const {
    for (int64_t i = 0; i < count; i += kLanes)
      store(hn::Mul(load(gate + i), function(load(in + i))), out + i);
  }
};

// h = z h + (1 - z) function(in).
struct BlendPass {
  const float* in;
  const float* z;
  float* h;
  int64_t count;

  template <class Function>
  HWY_INLINE void operator()(Function function) const {
    for (int64_t i = 0; i < count; i += kLanes)
      store(gru_blend(load(z + i), load(h + i), function(load(in + i))), h + i);
  }
};

HWY_INLINE void activate(Unary activation, const float* in, float* out, int64_t count) {
  with_activation(activation, ActivatePass{in, out, count});
}

HWY_INLINE void activate(Unary activation, float* values, int64_t count) {
  activate(activation, values, values, count);
}

HWY_INLINE void add_product(const float* a, const float* b, float* sum, int64_t count) {
  for (int64_t i = 0; i < count; i += kLanes) {
    store(hn::MulAdd(load(a + i), load(b + i), load(sum + i)), sum + i);
  }
}

HWY_INLINE void multiply(const float* a, const float* b, float* out, int64_t count) {
  for (int64_t i = 0; i < count; i += kLanes) store(hn::Mul(load(a + i), load(b + i)), out + i);
}

void rnn(const GateSettings& cell, const GateRows& rows) {
  for (int64_t row = 0; row < rows.count; ++row) {
    activate(cell.activation, rows.sums[row], rows.h[row], cell.units);
  }
}

void standard_lstm(int64_t n, const GateRows& rows) {
  for (int64_t row = 0; row < rows.count; ++row) {
    const float* sums = rows.sums[row];
    float* c = rows.other[row];
    float* h = rows.h[row];
    for (int64_t u = 0; u < n; u += kLanes)
      store(
          lstm_cell_state(load(sums + u), load(sums + n + u), load(sums + 3 * n + u), load(c + u)),
          c + u);
    for (int64_t u = 0; u < n; u += kLanes)
      store(gated_tanh(load(sums + 2 * n + u), load(c + u)), h + u);
  }
}

void lstm(const GateSettings& cell, const GateRows& rows) {
  if (cell.is_standard()) return standard_lstm(cell.units, rows);
  const int64_t n = cell.units;
  const float* peepholes = cell.peepholes;
  const float clip = cell.cell_clip;
  for (int64_t row = 0; row < rows.count; ++row) {
    float* i = rows.sums[row];
    float* f = i + n;
    float* o = f + n;
    float* g = o + n;
    float* c = rows.other[row];
    if (peepholes != nullptr) {
      add_product(peepholes, c, i, n);
      add_product(peepholes + n, c, f, n);
    }
    activate(cell.activation, g, n);
    // With peepholes, o has to wait for the new c.
    activate(cell.gate_activation, i, (peepholes != nullptr ? 2 : 3) * n);
    for (int64_t u = 0; u < n; u += kLanes) {
      const Vec next = hn::MulAdd(load(f + u), load(c + u), hn::Mul(load(i + u), load(g + u)));
      store(clip > 0 ? clamp(next, -clip, clip) : next, c + u);
    }
    if (peepholes != nullptr) {
      add_product(peepholes + 2 * n, c, o, n);
      activate(cell.gate_activation, o, n);
    }
    with_activation(cell.activation, GatedPass{c, o, rows.h[row], n});
  }
}

HWY_INLINE void blend(const GateSettings& cell, const float* sums, float* h) {
  with_activation(cell.activation,
                  BlendPass{sums + 2 * cell.units, sums + cell.units, h, cell.units});
}

void gru_reset_after(const GateSettings& cell, const GateRows& rows) {
  const int64_t n = cell.units;
  for (int64_t row = 0; row < rows.count; ++row) {
    float* sums = rows.sums[row];
    const float* recurrent = rows.other[row];
    for (int64_t u = 0; u < 2 * n; u += kLanes) {
      store(hn::Add(load(sums + u), load(recurrent + u)), sums + u);
    }
    activate(cell.gate_activation, sums, 2 * n);
    add_product(sums, recurrent + 2 * n, sums + 2 * n, n);
    blend(cell, sums, rows.h[row]);
  }
}

void gru_reset(const GateSettings& cell, const GateRows& rows) {
  for (int64_t row = 0; row < rows.count; ++row) {
    activate(cell.gate_activation, rows.sums[row], 2 * cell.units);
    multiply(rows.sums[row], rows.h[row], rows.other[row], cell.units);
  }
}

void gru_update(const GateSettings& cell, const GateRows& rows) {
  for (int64_t row = 0; row < rows.count; ++row) blend(cell, rows.sums[row], rows.h[row]);
}

GateKernels kernels() { return {rnn, lstm, gru_reset_after, gru_reset, gru_update}; }

}  // namespace
}  // namespace nestrnn::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nestrnn::internal {

HWY_EXPORT(kernels);

GateKernels gate_kernels() { return HWY_DYNAMIC_DISPATCH(kernels)(); }

}  // namespace nestrnn::internal
#endif
