#include "core/src/cpu/gemm.h"

#include "nestrnn/core/device.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/src/cpu/gemm.cc"
#include <hwy/foreach_target.h>
#include "core/src/cpu/tiles-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace nestrnn::internal::HWY_NAMESPACE {
namespace {

void multiply(const Product& product) { multiply_all(FloatTiles<float>{product}); }

GemmKernel kernel() { return {kLanes, kPanelWidth, multiply}; }

int64_t target() { return HWY_TARGET; }

}  // namespace
}  // namespace nestrnn::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nestrnn::internal {

HWY_EXPORT(kernel);
HWY_EXPORT(target);

GemmKernel gemm_kernel(Precision precision) {
  if (precision == Precision::float16) return float16_kernel();
  return precision == Precision::int8 ? int8_kernel() : HWY_DYNAMIC_DISPATCH(kernel)();
}

}  // namespace nestrnn::internal

std::string nestrnn::instruction_set() {
  using namespace internal;
  const std::string name = hwy::TargetName(HWY_DYNAMIC_DISPATCH(target)());
  return name == "AVX3" ? "AVX-512" : name;
}
#endif
