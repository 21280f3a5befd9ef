#include "benchmarks/floors/machine.h"

#include "benchmarks/median.h"
#include "nestrnn/core/creation.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "benchmarks/floors/machine.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace nestrnn::bench::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
constexpr auto kLanes = static_cast<int64_t>(hn::MaxLanes(Floats()));

// Does `turns` rounds of kSums independent multiply-adds, and returns the floats that they covered.
// Each reads a vector from a stream of its own, if there is memory to read.
template <int kSums, bool kReads>
HWY_INLINE int64_t work(const float* memory, int64_t turns, float& result) {
  const Floats tag;
  const auto factor = hn::Set(tag, result);
  hn::Vec<Floats> sums[kSums];
  for (int i = 0; i < kSums; ++i) sums[i] = hn::Set(tag, result + i);
  for (int64_t turn = 0; turn < turns; ++turn) {
#pragma GCC unroll 16
    for (int i = 0; i < kSums; ++i) {
      if constexpr (kReads) {
        sums[i] =
            hn::MulAdd(hn::Load(tag, memory + (i / 2 * turns + turn) * 2 * kLanes + i % 2 * kLanes),
                       factor, sums[i]);
      } else {
        sums[i] = hn::MulAdd(factor, factor, sums[i]);
      }
    }
  }
  for (int i = 1; i < kSums; ++i) sums[0] = hn::Add(sums[0], sums[i]);
  result = hn::GetLane(sums[0]) * 0;
  return turns * kSums * kLanes;
}

int64_t multiply(int64_t turns, float& result) { return work<12, false>(nullptr, turns, result); }

int64_t read(const float* memory, int64_t count, float& result) {
  return work<8, true>(memory, count / (8 * kLanes), result);
}

}  // namespace
}  // namespace nestrnn::bench::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nestrnn::bench {

HWY_EXPORT(multiply);
HWY_EXPORT(read);

double peak_flops() {
  float result = 0;
  int64_t floats = 0;
  const double time =
      median_us([&] { floats = HWY_DYNAMIC_DISPATCH(multiply)(100'000, result); }, kGlance);
  return 2 * static_cast<double>(floats) / time;
}

double read_rate(int64_t bytes) {
  // Not a power of two, so that the streams fall into different cache sets.
  constexpr int64_t kBlock = int64_t{63} * 256;
  const int64_t count = std::max<int64_t>(bytes / 4, 1024);
  const Tensor buffer = zeros({count});
  const float* memory = buffer.data<float>().data();
  const int64_t blocks = (count + kBlock - 1) / kBlock;
  const int64_t sweeps = 2 * (1 + 200'000 / count);
  float result = 0;
  int64_t floats = 0;
  const auto sweep_to_and_fro = [&] {
    floats = 0;
    for (int64_t i = 0; i < sweeps * blocks; ++i) {
      const int64_t first = (i / blocks % 2 == 0 ? i % blocks : blocks - 1 - i % blocks) * kBlock;
      floats += HWY_DYNAMIC_DISPATCH(read)(memory + first, std::min(kBlock, count - first), result);
    }
  };
  const double time = median_us(sweep_to_and_fro, kGlance);
  return 4 * static_cast<double>(floats) / time;
}

}  // namespace nestrnn::bench
#endif
