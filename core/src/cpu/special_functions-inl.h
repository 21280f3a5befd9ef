// Vector forms of log, erf, softplus, elu and pow. Highway includes this once for each instruction
// set.
#if defined(NESTRNN_SPECIAL_FUNCTIONS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef NESTRNN_SPECIAL_FUNCTIONS_INL_H
#undef NESTRNN_SPECIAL_FUNCTIONS_INL_H
#else
#define NESTRNN_SPECIAL_FUNCTIONS_INL_H
#endif

#include "core/src/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nestrnn::internal::HWY_NAMESPACE {

template <UnaryOp kOp>
struct LaneByLane {
  HWY_NOINLINE Vec operator()(Vec x) const {
    float lanes[kLanes];
    store(x, lanes);
    for (float& lane : lanes) lane = apply({kOp, slope}, lane);
    return load(lanes);
  }
  float slope = 0;
};

using Log = LaneByLane<UnaryOp::log>;
using Erf = LaneByLane<UnaryOp::erf>;
using Softplus = LaneByLane<UnaryOp::softplus>;
using Elu = LaneByLane<UnaryOp::elu>;

struct Pow {
  HWY_NOINLINE Vec operator()(Vec x, Vec y) const {
    float bases[kLanes];
    float exponents[kLanes];
    store(x, bases);
    store(y, exponents);
    for (int64_t i = 0; i < kLanes; ++i) bases[i] = std::pow(bases[i], exponents[i]);
    return load(bases);
  }
};

}  // namespace nestrnn::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
