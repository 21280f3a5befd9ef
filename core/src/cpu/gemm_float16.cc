#include "core/src/cpu/gemm.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/src/cpu/gemm_float16.cc"
#include <hwy/foreach_target.h>
#include "core/src/cpu/tiles-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace nestrnn::internal::HWY_NAMESPACE {
namespace {

// Where widening takes many instructions, nobody asks for float16 to gain speed.
constexpr bool kWidensInHardware = HWY_ARCH_ARM_A64 || (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2);

void multiply(const Product& product) {
  const FloatTiles<hwy::float16_t> tiles{product};
  if constexpr (kWidensInHardware) {
    multiply_all(tiles);
  } else {
    multiply_untiled(tiles);
  }
}

GemmKernel kernel() { return {kLanes, kPanelWidth, multiply, Precision::float16}; }

}  // namespace
}  // namespace nestrnn::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nestrnn::internal {

HWY_EXPORT(kernel);

GemmKernel float16_kernel() { return HWY_DYNAMIC_DISPATCH(kernel)(); }

}  // namespace nestrnn::internal
#endif
