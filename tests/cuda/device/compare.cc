#include "cuda/device/compare.h"

namespace nestrnn::test {

Verdict agrees(const std::function<Tensors(Device)>& compute, double tolerance) {
  const Tensors got = compute(gpu());
  for (const Tensor& leaf : got.leaves()) {
    if (leaf.defined() && leaf.device() != gpu())
      return ::testing::AssertionFailure() << leaf << " left the GPU";
  }
  return near(got, compute(Device::cpu()), tolerance);
}

Verdict agrees(const Tensors& arguments, const std::function<Tensors(const Tensors&)>& compute,
               double tolerance) {
  return agrees([&](Device device) { return compute(moved_to(arguments, device)); }, tolerance);
}

Tensor sample(const Shape& shape, DType dtype, uint64_t seed) {
  const Tensor x = Random(seed).normal(shape, 0, is_integer(dtype) ? 50 : 2);
  return dtype == DType::boolean ? greater(x, 0) : cast(x, dtype);
}

}  // namespace nestrnn::test
