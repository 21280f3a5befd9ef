#include "core/src/cpu/small_step.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/src/cpu/small_step.cc"
#include <hwy/foreach_target.h>
#include "core/src/cpu/gates-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace nestrnn::internal::HWY_NAMESPACE {
namespace {

// All the gates of kVectors vectors of units, from `first` on. The new h goes to `spare`.
template <int kGates, int kVectors>
HWY_INLINE void advance_units(const SmallStep& step, int64_t first) {
  constexpr int64_t kPanelWidth = 2 * kLanes;
  const float* start = kGates == 4 ? step.sums : step.bias;
  const float* weights[kGates][kVectors];
  Vec sums[kGates][kVectors];
#pragma GCC unroll 16
  for (int i = 0; i < kGates * kVectors; ++i) {
    const uint64_t column = i / kVectors * step.units + first + i % kVectors * kLanes;
    weights[i / kVectors][i % kVectors] = static_cast<const float*>(step.weights.data) +
                                          column / kPanelWidth * step.weights.panel_stride +
                                          column % kPanelWidth;
    sums[i / kVectors][i % kVectors] = load(start + column);
  }
#pragma GCC unroll 2
  for (int64_t k = 0; k < step.weights.depth; ++k) {
    const Vec h = splat(step.h[k]);
#pragma GCC unroll 16
    for (int i = 0; i < kGates * kVectors; ++i) {
      Vec& sum = sums[i / kVectors][i % kVectors];
      sum = hn::MulAdd(h, load(weights[i / kVectors][i % kVectors] + k * kPanelWidth), sum);
    }
  }
  // Nothing is stored until the end, so that the compiler may interleave all the chains.
  Vec h[kVectors];
  Vec c[kVectors];
#pragma GCC unroll 4
  for (int v = 0; v < kVectors; ++v) {
    const int64_t unit = first + v * kLanes;
    if constexpr (kGates == 4) {
      c[v] = lstm_cell_state(sums[0][v], sums[1][v], sums[3][v], load(step.c + unit));
      h[v] = gated_tanh(sums[2][v], c[v]);
    } else {
      const float* given = step.sums + unit;
      const Vec r = Sigmoid{}(hn::Add(load(given), sums[0][v]));
      const Vec z = Sigmoid{}(hn::Add(load(given + step.units), sums[1][v]));
      const Vec n = Tanh{}(hn::MulAdd(r, sums[2][v], load(given + 2 * step.units)));
      h[v] = gru_blend(z, load(step.h + unit), n);
    }
  }
#pragma GCC unroll 4
  for (int v = 0; v < kVectors; ++v) {
    if constexpr (kGates == 4) store(c[v], step.c + first + v * kLanes);
    store(h[v], step.spare + first + v * kLanes);
  }
}

template <int kGates>
void advance(const SmallStep& given) {
  const SmallStep step = given;  // a local copy, which no store can alias
  int64_t unit = 0;
  for (; unit + 2 * kLanes <= step.units; unit += 2 * kLanes) advance_units<kGates, 2>(step, unit);
  if (unit < step.units) advance_units<kGates, 1>(step, unit);
  for (unit = 0; unit < step.units; unit += kLanes) store(load(step.spare + unit), step.h + unit);
}

SmallStepKernels kernels() { return {advance<4>, advance<3>}; }

}  // namespace
}  // namespace nestrnn::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nestrnn::internal {

HWY_EXPORT(kernels);

SmallStepKernels small_step_kernels() { return HWY_DYNAMIC_DISPATCH(kernels)(); }

}  // namespace nestrnn::internal
#endif
